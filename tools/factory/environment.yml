# LLaMA-Factory needs older peers than tools/peers has, so it gets an environment of its own.
name: burnish-factory
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pytorch=2.10.0=cpu_mkl*
  - torchvision
  - torchaudio
  - pip
