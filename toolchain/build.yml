# What building needs, and lavapipe for machines without a GPU.
channels: [conda-forge]
dependencies:
  - cmake=4.4.4
  - ninja=1.13.2
  - shaderc=2026.3
  - libvulkan-headers=1.4.341.0
  - libvulkan-loader=1.4.341.0
  - mesa-lavapipe=26.2.3
  - wgpu-native=27.0.4.0
  - webgpu-headers=0.0.0.2024.11.12.bac5208
