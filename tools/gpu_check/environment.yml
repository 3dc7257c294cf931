# What a GPU machine must have for the GPU check: a Python, and the packages of requirements.txt.
name: burnish-gpu-check
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
