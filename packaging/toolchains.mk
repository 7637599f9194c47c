# Installs the toolchains that Debian lacks, each into a folder of build/toolchains.

TOOLCHAINS := build/toolchains
CONDA = $(or $(shell command -v micromamba || command -v mamba || command -v conda), \
  $(error This needs packages of conda-forge. Install micromamba, mamba or conda))

# Debian's Emscripten lacks C++20's library, and conda-forge's comes with too old a Binaryen.
conda_emscripten := emscripten=4.0.9
conda_binaryen := binaryen=121
# The C++ libraries are the last that are static, or that the oldest systems can load.
conda_manylinux := gxx_linux-64=13 sysroot_linux-64=2.28 \
  libabseil-static=20220623 libprotobuf=3.19.4 hdf5-static=1.12.2 \
  libzip libsndfile cli11 nlohmann_json openblas zlib
conda_python3.10 := python=3.10 pip
conda_python3.11 := python=3.11 pip
conda_python3.12 := python=3.12 pip

pip_zig := ziglang==0.17.1
pip_wheel := auditwheel nanobind patchelf wheel
pip_tests := numpy playwright pytest

$(TOOLCHAINS)/%/installed:
	@tools/scripts/install_packages.sh package
	@echo "Installing into $(@D): $(conda_$*)$(pip_$*)"
	$(if $(conda_$*),$(CONDA) create -y -q -p $(CURDIR)/$(@D) -c conda-forge $(conda_$*), \
	  python3 -m venv $(@D) && $(@D)/bin/pip install --quiet $(pip_$*))
	touch $@
