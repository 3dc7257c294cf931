# The llama.cpp that `./dev parity gguf` and `./dev tutorial` run exported files with.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - llama.cpp=9222=cpu*
