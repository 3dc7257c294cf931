# The conda package: the program for CPUs, and the Python package. ./dev package builds it.
package:
  name: burnish
  version: 0.1.0

source:
  path: ..
  filter: [CMakeLists.txt, CMakePresets.json, LICENSE, "*.md", cmake/**, docs/**, examples/**, python/**, src/**]

build:
  # This Clang takes headers and libraries from its own prefix first, as it does under ./dev.
  merge_build_and_host_envs: true
  dynamic_linking:
    # glibc is the system's.
    missing_dso_allowlist: [libc.so.6, libdl.so.2, libm.so.6, libpthread.so.0, librt.so.1]
  python:
    # It links no Python, so one build serves every version.
    version_independent: true
  script:
    file: build.sh
    env:
      CCACHE_DIR: ${{ env.get("CCACHE_DIR", default="") }}
      BURNISH_JOBS: ${{ env.get("BURNISH_JOBS", default="") }}

requirements:
  build:
    - clangxx 22.1.0.*
    - lld 22.1.*
    - sysroot_linux-64 2.28.*
    - cmake 4.4.*
    - ninja 1.13.*
    - ccache 4.14.*
  # The versions of environment.yml, which the tests run with. Each adds its own bounds to those of `run`.
  host:
    - libtorch 2.14.1.* cpu_mkl*
    - libhwy 1.4.*
    - fmt 12.1.*
    - nlohmann_json 3.12.*
    - simdjson 4.6.*
    - yaml-cpp 0.8.*
    - pcre2 10.47.*
    - libutf8proc 2.11.*
    - libsentencepiece 0.2.1.*
    - libcurl 8.23.*
    - openssl 3.6.*
    - zlib 1.3.*
    - zstd 1.5.*
    - libarrow 25.0.*
    - libparquet 25.0.*
    - freexl 2.0.*
    - cpp-httplib 0.43.*
    - minizip
    - libiconv
    - llvm-openmp
    - libgcc
    - libstdcxx
    - python 3.11.*
    - pip
    - flit-core
  run:
    - __glibc >=2.28
    - libtorch * cpu_mkl*
    - ${{ pin_compatible("libgcc", lower_bound="x", upper_bound=None) }}
    - ${{ pin_compatible("libstdcxx", lower_bound="x", upper_bound=None) }}
    - python >=3.10
  ignore_run_exports:
    from_package: [python]

tests:
  - package_contents:
      files:
        - libexec/burnish/burnish-arrow
        - libexec/burnish/burnish-xlsx
        - share/bash-completion/completions/burnish
        - share/burnish/examples/sft.yaml
  - script:
      - burnish doctor
      - python -c "import burnish; burnish.doctor(num_processes=1)"

about:
  summary: A native engine for post-training language models
  license: Apache-2.0
  license_file: LICENSE
