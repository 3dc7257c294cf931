#pragma once

#include "export/gguf/model_file.h"

// An adapter alone, which llama.cpp applies to a file of its base with `--lora`.

namespace burnish::gguf {

/// Returns the table of the file's tensors. Throws InputError for an adapter that is more than low-rank updates of
/// plain linear layers.
std::vector<TensorEntry> write_adapter(AtomicFile& file, Metadata metadata, const std::vector<MappedTensor>& tensors,
                                       const MergedWeights& weights, Type type);

/// One tensor of the base, given by transformers' name, with the file's update added.
Tensor read_adapted_tensor(const Reader& file, const std::vector<MappedTensor>& tensors, const MergedWeights& weights,
                           const std::string& name);

}  // namespace burnish::gguf
