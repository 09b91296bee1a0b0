# What the tests need besides.
channels: [conda-forge]
dependencies:
  - vulkan-validation-layers=1.4.341.0
  - clang-23=23.1.3 # reads the public headers as C++
  - cmocka=2.0.1
  - pkgconf=2.5.1
  - python=3.12
  - pip
  - pip: [gguf==0.19.0, numpy==2.6.0, pytest==9.2.0]
