# Everything that builds, tests and lints Burnish for NVIDIA GPUs. ./dev installs it, and then PyTorch's wheel.
name: burnish-cuda
channels:
  - conda-forge
dependencies:
  # Toolchain
  - clang=22.1.0
  - clangxx=22.1.0
  - clang-tools=22.1.0
  - lld=22.1
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - cuda-version=13.0
  - cuda-nvcc=13.0
  # The oldest glibc that PyTorch's wheel runs on.
  - sysroot_linux-64=2.28
  # Libraries
  - llvm-openmp=22.1
  - libhwy=1.4
  - fmt=12.1
  - nlohmann_json=3.12
  - simdjson=4.6
  - yaml-cpp=0.8
  - pcre2=10.47
  - libutf8proc=2.11
  - libsentencepiece=0.2.1
  - libcurl=8.23
  - openssl=3.6
  - zlib=1.3
  - zstd=1.5
  - freexl=2.0
  # Tests and lint
  - gtest=1.18
  - cpp-httplib=0.43
  - python=3.11
  - pip
  - ruff=0.16
  - mypy=2.3
