# The compiler of the npm package's WebAssembly. Its optimizer is in binaryen.yml.
channels: [conda-forge]
dependencies:
  - emscripten=4.0.9
