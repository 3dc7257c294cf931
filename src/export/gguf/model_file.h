#pragma once

#include <map>

#include "engine/weights/merged_weights.h"
#include "export/gguf/hyperparameters.h"
#include "export/gguf/tensor_types.h"

namespace burnish::gguf {

/// Writes one tensor's bytes and their padding. `next` gives its values in turn, some whole rows at a time, and then
/// an undefined tensor. Throws InputError for values that the type cannot hold.
void write_tensor(AtomicFile& file, const TensorEntry& entry, const std::function<Tensor()>& next);

/// The values of a file's tensor, from element `start` on.
Tensor read_values(const Reader& file, const std::string& name, int64_t start, int64_t count);

/// Writes a whole model, with at most one of its tensors in memory. `before_each` may throw to stop it.
/// Returns the table of the file's tensors.
std::vector<TensorEntry> write_model(AtomicFile& file, Metadata metadata, const Hyperparameters& hyperparameters,
                                     const std::vector<MappedTensor>& tensors, MergedWeights& weights,
                                     const FileType& file_type, const std::function<void()>& before_each);

/// Undoes that for one tensor of the model, given by transformers' name.
Tensor read_model_tensor(const Reader& file, const std::vector<MappedTensor>& tensors, const MergedWeights& weights,
                         const std::string& name);

}  // namespace burnish::gguf
