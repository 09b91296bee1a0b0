# What tests/ggml/make-models.sh needs: llama.cpp's quantizer, and what its converter imports.
channels: [conda-forge]
dependencies:
  - llama.cpp=9222=cpu*
  - python=3.12
  - pytorch-cpu=2
  - transformers=4.57.6
  - sentencepiece=0.2
