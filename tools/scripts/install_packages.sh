#!/bin/sh
# Installs those Debian or Ubuntu packages of a group that are missing.
#
#   install_packages.sh GROUP
set -eu

case "${1:-}" in
  build)
    packages="g++ cmake ninja-build pkg-config flatbuffers-compiler
      libflatbuffers-dev libopenblas-pthread-dev libhwy-dev libabsl-dev
      libprotobuf-dev protobuf-compiler libonnx-dev nlohmann-json3-dev libzip-dev
      libhdf5-dev libsndfile1-dev libxxhash-dev libcli11-dev
      libgtest-dev libgmock-dev libbenchmark-dev" ;;
  lint)  # libclang-rt has the sanitizers' headers, which the CUDA stand-in includes.
    packages="clang-format-14 clang-tidy-19 libclang-rt-19-dev git python3-dev
      python3-venv eslint node-typescript" ;;
  package) packages="ccache dpkg-dev file git python3-dev python3-venv" ;;
  fuzz) packages="clang-19 libclang-rt-19-dev" ;;
  runtime)
    packages="g++ cmake ninja-build file python3 libflatbuffers-dev libhwy-dev
      libxxhash-dev googletest libgmock-dev" ;;
  arm) packages="g++-aarch64-linux-gnu qemu-user" ;;
  arm32) packages="g++-arm-linux-gnueabihf qemu-user" ;;
  windows) packages="g++-mingw-w64-x86-64-posix wine wine64" ;;
  wasm) packages="node-typescript" ;;
  macos) packages="" ;;
  browser) packages="chromium espeak-ng" ;;
  *) echo "usage: $0 GROUP, where GROUP is a case of this script" >&2; exit 2 ;;
esac

if ! command -v dpkg-query >/dev/null; then
  echo "This is not Debian or Ubuntu. Continuing as if these were installed:" $packages
  exit 0
fi

missing=""
for package in $packages; do
  dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' ||
    missing="$missing $package"
done
[ -n "$missing" ] || exit 0

sudo=""
[ "$(id -u)" -eq 0 ] || sudo=sudo
echo "Installing with ${sudo:+sudo }apt-get:$missing"
$sudo apt-get update -qq
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
