# What builds and rehearses the GPU check. libtorch is that of PyTorch's wheel, as on a GPU machine.
name: burnish-gpu-check
channels:
  - conda-forge
dependencies:
  # Toolchain
  - clang=22.1.0
  - clangxx=22.1.0
  - lld=22.1
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - cuda-version=13.0
  - cuda-nvcc=13.0
  - llvm-openmp=22.1
  # Libraries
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
  # Tests
  - gtest=1.18
  - cpp-httplib=0.43
  - python=3.12
  - pip
