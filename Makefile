# Shortcuts over the CMake presets. Each installs the packages that it lacks.

PRESET ?= release
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
BUILD := build/$(PRESET)
RNNVM := $(BUILD)/bin/rnnvm
VENV := build/venv
DEMO := examples/demo
SOURCES = $(shell git ls-files --cached --others --exclude-standard '*.c' '*.cc' '*.h')

.PHONY: all command demo test lint format configure lint-tools clean

all: configure
	cmake --build $(BUILD) -j $(JOBS)

command: configure
	cmake --build $(BUILD) -j $(JOBS) --target rnnvm

demo: command
	$(RNNVM) compile $(DEMO)/waveform.onnx -o $(BUILD)/waveform.rvm
	@echo "The sample is a noisy square wave. The classes are sine, square and sawtooth."
	$(RNNVM) run $(BUILD)/waveform.rvm $(DEMO)/sample.npy
	$(RNNVM) check $(BUILD)/waveform.rvm $(DEMO)/sample.npy --expect $(DEMO)/pytorch_answer.npz
	$(RNNVM) bench $(BUILD)/waveform.rvm $(DEMO)/sample.npy --seconds 0.5

test: all
	ctest --preset $(PRESET) -j $(JOBS) --no-tests=error

# clang-tidy reads generated headers, which the command's build makes.
lint: command lint-tools
	@clang-format-14 --dry-run --Werror $(SOURCES)
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/ruff check .
	$(VENV)/bin/mypy .
	python3 tools/scripts/tidy.py $(BUILD) --jobs $(JOBS)

format: lint-tools
	@clang-format-14 -i $(SOURCES)
	$(VENV)/bin/ruff format .

configure:
	@tools/scripts/install_packages.sh build
	@test -f $(BUILD)/build.ninja || cmake --preset $(PRESET)

lint-tools: $(VENV)/installed
	@tools/scripts/install_packages.sh lint

$(VENV)/installed: .ci/requirements.txt
	@tools/scripts/install_packages.sh lint
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet -r $<
	touch $@

clean:
	rm -rf build
