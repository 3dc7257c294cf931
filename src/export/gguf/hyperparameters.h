#pragma once

#include <map>

#include "engine/runtime.h"
#include "export/gguf/architectures.h"
#include "io/formats/gguf.h"

namespace burnish::gguf {

/// A model's config as llama.cpp reads it.
struct Hyperparameters {
  Metadata metadata;
  /// The divisors of RoPE's frequencies, which a file holds as tensors.
  std::map<std::string, Tensor> rope_factors;
  int64_t context_length = 0;
};

/// Throws InputError for a setting that llama.cpp would not follow.
Hyperparameters hyperparameters(const DecoderConfig& config, const Architecture& architecture, const Warn& warn);

}  // namespace burnish::gguf
