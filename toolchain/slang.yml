# slangc, which translates the portable shaders to WGSL, from its makers' wheel. The Makefile skips
# the wheel's dependencies, which only its Python module uses.
channels: [conda-forge]
dependencies:
  - python=3.12
  - pip
  - pip: [slangtorch==1.3.22]
