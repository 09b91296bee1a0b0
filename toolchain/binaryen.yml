# Emscripten's package pins an older binaryen than its linker needs, so this one is installed apart
# and named in EM_BINARYEN_ROOT.
channels: [conda-forge]
dependencies:
  - binaryen=121
