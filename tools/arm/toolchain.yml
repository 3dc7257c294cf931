# A compiler and an emulator for 64-bit Arm, which run on this machine.
name: burnish-arm-toolchain
channels:
  - conda-forge
dependencies:
  - gxx_impl_linux-aarch64=14
  - sysroot_linux-aarch64=2.28
  - qemu-execve-aarch64=10.2
  - python=3.11
  - pip
