#!/bin/sh
# Downloads SmolLM2-135M-Instruct, and converts and quantizes it with llama.cpp's own tools, which
# toolchain/models.yml installs.
set -eu

llama_source=${1:?usage: make-models.sh LLAMA_SOURCE DIRECTORY}
output_directory=${2:?usage: make-models.sh LLAMA_SOURCE DIRECTORY}

temporary_directory=$(mktemp -d)
trap 'rm -rf "$temporary_directory"' EXIT
hf download HuggingFaceTB/SmolLM2-135M-Instruct --quiet --local-dir "$temporary_directory" \
    config.json model.safetensors tokenizer.json tokenizer_config.json
python "$llama_source/convert_hf_to_gguf.py" "$temporary_directory" --outtype f16 --outfile "$temporary_directory/f16.gguf"

mkdir -p "$output_directory"
for type in Q4_K_M Q8_0; do
    llama-quantize "$temporary_directory/f16.gguf" "$temporary_directory/$type.gguf" "$type"
    mv "$temporary_directory/$type.gguf" "$output_directory/smollm2-$type.gguf"
done
