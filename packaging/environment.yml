# What builds the conda package and the wheel. ./dev package installs it.
name: burnish-packaging
channels:
  - conda-forge
dependencies:
  - rattler-build=0.63
  - python=3.11
  - pip
  - flit-core=3.12
