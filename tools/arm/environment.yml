# The libraries of 64-bit Arm that the kernels link, beside PyTorch's wheel. ./dev installs them for that platform.
name: burnish-arm
channels:
  - conda-forge
dependencies:
  - libhwy=1.3
  - fmt=12.1
  - libzlib=1.3
  - nlohmann_json=3.12
