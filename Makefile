# Shortcuts over the CMake presets. Each installs the packages that it lacks.

PRESET ?= release
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
BUILD := build/$(PRESET)
RNNVM := $(BUILD)/bin/rnnvm
VENV := build/venv
PYTORCH := build/pytorch
DEMO := examples/demo
SOURCES = $(shell git ls-files --cached --others --exclude-standard '*.c' '*.cc' '*.h' '*.hpp' '*.cu' '*.cuh')

.PHONY: packages test-sanitize test-packages test-keras test-libraries test-recipes test-ray fuzz
.PHONY: test-arm test-arm32 test-windows test-wasm test-macos test-browser test-amalgamation test-wheel
.PHONY: web amalgamation wheel schema
.PHONY: gpu-bundle gpu-check gpu-rehearsal
.PHONY: all command demo test lint format configure lint-tools clean

all: configure
	cmake --build $(BUILD) -j $(JOBS)

include packaging/toolchains.mk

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

# The tests that show memory safety only under ASan and UBSan.
test-sanitize:
	$(MAKE) PRESET=sanitize configure
	cmake --build build/sanitize -j $(JOBS) --target vm_test compiler_test replay_test
	ctest --preset sanitize -j $(JOBS) --no-tests=error -R 'Verifier|Replay|RandomGraphs|^Context'

# A .deb and a .tar.gz in build/release/packages.
packages: all
	@tools/scripts/install_packages.sh package
	cpack --config $(BUILD)/CPackConfig.cmake

# Installs rnnvm by each route outside the checkout, and runs a model with it.
test-packages: packages $(PYTORCH)/installed
	$(PYTORCH)/bin/python -m pytest -q tests/package

# Compares the Python package with Keras itself, which needs TensorFlow.
test-keras:
	@tools/scripts/install_packages.sh build
	@tools/scripts/install_packages.sh package
	python3 -m venv build/keras
	build/keras/bin/pip install --quiet tensorflow-cpu tf_keras pytest .
	build/keras/bin/python -m pytest -q tests/keras

# Runs the Ray example on a local instance.
test-ray:
	@tools/scripts/install_packages.sh build
	@tools/scripts/install_packages.sh package
	python3 -m venv build/ray
	build/ray/bin/pip install --quiet 'ray[data]' pytest .
	build/ray/bin/python -m pytest -q tests/ray

# Compares the Python package with recurrent models of transformers and ncps.
test-libraries:
	@tools/scripts/install_packages.sh build
	@tools/scripts/install_packages.sh package
	python3 -m venv build/libraries
	build/libraries/bin/pip install --quiet torch transformers ncps pytest .
	build/libraries/bin/python -m pytest -q tests/libraries

# Runs the blocks of docs/recipes.md with their libraries.
test-recipes:
	@tools/scripts/install_packages.sh build
	@tools/scripts/install_packages.sh package
	python3 -m venv build/recipes
	build/recipes/bin/pip install --quiet torch torchaudio lightning sb3-contrib pytorch-forecasting silero-vad pytest .
	build/recipes/bin/python -m pytest -q tests/recipes

# Cross-compiles the runtime with a preset. TARGETS narrows it.
build-%:
	@tools/scripts/install_packages.sh runtime
	@tools/scripts/install_packages.sh $*
	@test -f build/$*/build.ninja || cmake --preset $*
	cmake --build --preset $* -j $(JOBS) $(addprefix --target ,$(TARGETS))
build-wasm: $(TOOLCHAINS)/emscripten/installed $(TOOLCHAINS)/binaryen/installed
build-macos: $(TOOLCHAINS)/zig/installed

# The kernel tests and the frozen programs, under qemu, Wine or Node.
test-arm test-arm32 test-windows test-wasm: test-%: build-%
	ctest --preset $* -j $(JOBS) --no-tests=error

# Nothing here can run its code, so it only links the libraries and an example.
test-macos: build-macos
	file build/macos/bin/example_speech_segments | grep 'Mach-O 64-bit arm64'

# build/wasm/web: the JavaScript module and its example page.
web:
	$(MAKE) build-wasm TARGETS=web

# Drives that page in headless Chromium, and compares the module with the native command.
test-browser: web command $(TOOLCHAINS)/tests/installed
	@tools/scripts/install_packages.sh browser
	$(TOOLCHAINS)/tests/bin/pip install --quiet --no-deps silero-vad
	$(TOOLCHAINS)/tests/bin/python -m pytest -q tests/web

# build/amalgamation: the runtime as rnnvm.h and rnnvm.cc.
amalgamation:
	@tools/scripts/install_packages.sh runtime
	cmake --preset runtime --log-level=WARNING -DRNNVM_BUILD_TESTS=OFF -B build/headers
	python3 packaging/amalgamate.py build/headers/generated build/amalgamation

# Builds them with GCC and Clang. ONLY=small keeps the one build for size.
test-amalgamation: amalgamation configure $(TOOLCHAINS)/tests/installed
	@tools/scripts/install_packages.sh fuzz
	cmake --build build/release -j $(JOBS) --target runtime_test
	$(TOOLCHAINS)/tests/bin/python -m pytest -q tests/amalgamation -k "$(ONLY)"

# A manylinux wheel in dist.
PYTHONS := 3.10 3.11 3.12
wheel: $(foreach each,manylinux wheel $(addprefix python,$(PYTHONS)),$(TOOLCHAINS)/$(each)/installed)
	@tools/scripts/install_packages.sh build
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) $(TOOLCHAINS)/wheel/bin/python packaging/build_wheel.py $(PYTHONS)

test-wheel: wheel $(PYTORCH)/installed
	$(PYTORCH)/bin/python -m pytest -q tests/wheel

# After a change to schema/program.fbs.
schema:
	@tools/scripts/install_packages.sh build
	cmake -P cmake/Schema.cmake

# Fuzzes each of READERS under ASan and UBSan. Findings go to build/fuzz/findings.
READERS ?= program state onnx pt2 pickle script keras amp numpy
SECONDS_EACH ?= 300
fuzz:
	@tools/scripts/install_packages.sh fuzz
	$(MAKE) PRESET=fuzz configure
	cmake --build build/fuzz -j $(JOBS) --target rnnvm_fuzzer
	for reader in $(READERS); do \
	  mkdir -p build/fuzz/corpus/$$reader build/fuzz/findings/$$reader && \
	  build/fuzz/bin/rnnvm_fuzzer --reader=$$reader build/fuzz/corpus/$$reader \
	    -artifact_prefix=build/fuzz/findings/$$reader/ -max_total_time=$(SECONDS_EACH) \
	    -max_len=400000 -timeout=30 -rss_limit_mb=4096 || exit 1; \
	done

# build/release/gpu-check.tar.gz, which checks the CUDA back end on another machine.
gpu-bundle: configure $(VENV)/installed
	cmake $(BUILD) -DRNNVM_BUILD_PYTHON=ON -DPython_EXECUTABLE=$(CURDIR)/$(VENV)/bin/python
	cmake --build $(BUILD) -j $(JOBS)
	python3 tools/gpu_check/bundle.py $(BUILD) --shared ../shared

# Makes the bundle and runs it here, with a GPU and a Python that has PyTorch.
gpu-check: gpu-bundle
	python3 $(BUILD)/gpu-check/check.py

# Runs a little of each of its stages on the host stand-in.
gpu-rehearsal: gpu-bundle $(PYTORCH)/installed
	$(PYTORCH)/bin/python $(BUILD)/gpu-check/check.py \
	  --rehearse $(BUILD)/tests/cuda/librnnvm_cuda_stand_in.so

# clang-tidy takes each file on its own, from a build that is configured for that.
lint: lint-tools
	@tools/scripts/install_packages.sh build
	@clang-format-14 --dry-run --Werror $(SOURCES)
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/ruff check .
	$(VENV)/bin/mypy .
	NODE_PATH=/usr/share/nodejs eslint --format unix --ext .js,.mjs bench web tests/web
	tsc --project web
	cmake --preset release -B build/lint --log-level=WARNING -DRNNVM_UNITY_BUILD=OFF \
	  -DRNNVM_BUILD_PYTHON=ON -DPython_EXECUTABLE=$(CURDIR)/$(VENV)/bin/python
	python3 tools/scripts/tidy.py build/lint --jobs $(JOBS)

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

# conda-forge has a PyTorch without CUDA, a tenth the size of the usual one.
$(PYTORCH)/installed: .ci/pytorch-requirements.txt
	@echo "Installing PyTorch into $(PYTORCH), for the tests that compare with it."
	if [ -x $(PYTORCH)/bin/python ]; then :; \
	elif command -v micromamba >/dev/null; then \
	  micromamba create -y -q -p $(CURDIR)/$(PYTORCH) -c conda-forge \
	    python=3.11 'pytorch=*=cpu*' numpy pip; \
	else python3 -m venv $(PYTORCH); fi
	$(PYTORCH)/bin/python -m pip install --quiet -r $<
	touch $@

clean:
	rm -rf build
