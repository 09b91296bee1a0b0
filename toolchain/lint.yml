# The linters.
channels: [conda-forge]
dependencies:
  - clang-22=22.1.0 # has the standard headers that clang-tidy reads
  - clang-tools=22.1.0
  - python=3.12
  - ruff=0.16.9
  - shellcheck=0.11.0
  - pip
  - pip: [mypy==2.3.0]
