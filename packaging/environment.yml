# What builds the conda package. ./dev package installs it.
name: burnish-packaging
channels:
  - conda-forge
dependencies:
  - rattler-build=0.63
