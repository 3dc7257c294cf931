# Axolotl pins other peers than tools/peers has, so it gets an environment of its own.
name: burnish-recipes
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pytorch=2.13.0=cpu_mkl*
  - pip
