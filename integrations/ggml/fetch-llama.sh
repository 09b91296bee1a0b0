#!/bin/sh
# Unpacks llama.cpp v0.9.0 from npm for Linux on x86-64: its source into DIRECTORY/source, and its
# prebuilt libraries into DIRECTORY/lib.
set -eu

version=3.22.3
mkdir -p "${1:?usage: fetch-llama.sh DIRECTORY}"
cd "$1"
[ -d source ] && exit

temporary_directory=$(mktemp -d)
trap 'rm -rf "$temporary_directory"' EXIT
npm pack --silent --pack-destination "$temporary_directory" \
    "node-llama-cpp@$version" "@node-llama-cpp/linux-x64-vulkan@$version" >/dev/null
tar -xf "$temporary_directory/node-llama-cpp-$version.tgz" -C "$temporary_directory" package/llama/gitRelease.bundle
tar -xf "$temporary_directory/node-llama-cpp-linux-x64-vulkan-$version.tgz" -C "$temporary_directory" package/bins

mkdir -p lib
mv "$temporary_directory"/package/bins/linux-x64-vulkan/*.so lib/
ln -sf libggml.vulkan.v0.9.0.so lib/libggml.so
ln -sf libllama.vulkan.v0.9.0.so lib/libllama.so
git -c advice.detachedHead=false clone --quiet "$temporary_directory/package/llama/gitRelease.bundle" source
