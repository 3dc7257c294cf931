# The Python stack that Burnish is compared with. PyTorch comes from conda-forge to spare the CUDA wheel.
name: burnish-peers
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pytorch=2.13.0=cpu_mkl*
  - pip
