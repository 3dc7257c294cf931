#pragma once

#include <map>
#include <string>

#include "ops/saved_format.h"
#include "ops/weight.h"
#include "store/quantization.h"
#include "store/tensor_io.h"

namespace burnish {

/// Where a weight is in a checkpoint.
struct WeightSource {
  StoredTensor tensor;
  /// When it was saved quantised, `tensor` is its codes, and these are its other tensors, by the ends of their names.
  std::map<std::string, StoredTensor> parts;
  /// With any, the weight is these rows of a table. With or without, a row past the table's last is the mean of all.
  std::vector<int64_t> rows;
  /// Of this weight.
  SavedFormat format;
  /// Of a stack that has members. The other fields then only say what form they have.
  std::vector<WeightSource> members;
  /// Whether those were saved in different forms, so that the stack has to be dense.
  bool is_mixed = false;

  static WeightSource of_stack(std::vector<WeightSource> members);

  /// Throws InputError when it is missing, or is dense and has another shape or is no float.
  static WeightSource find(const TensorFiles& files, const std::string& name, const WeightSpec& spec,
                           const SavedFormat& format = {});

  /// Whether it is kept quantised: a frozen linear layer is, when it was saved so or when `quantization` asks for that.
  [[nodiscard]] bool is_packed(const WeightSpec& spec, const Quantization& quantization) const;
};

/// Reads some elements of a weight that is not kept quantised.
Tensor read_dense(const WeightSource& source, const WeightSpec& spec, Range range);

/// Reads one that is. Of its codes, each rank of the group gets only its own run. A dense one is rounded to `dtype`
/// first, as transformers does.
PackedWeight read_packed(const WeightSource& source, const WeightSpec& spec, DType dtype,
                         const Quantization& quantization, const Group& group = {});

/// The same for some of the experts of a stack.
PackedWeight read_packed_experts(const WeightSource& source, const WeightSpec& spec, ExpertRange experts, DType dtype,
                                 const Quantization& quantization, const Group& group);

/// A whole weight, with the values that a model computes with.
Tensor read_weight(const WeightSource& source, const WeightSpec& spec, DType dtype, const Quantization& quantization);

/// The type in which a frozen dense weight is kept. Products widen their tiles anyway, so in an fp32 job a matrix that
/// was saved in 16 bits stays so: the same result from half the memory.
DType frozen_dtype(const WeightSpec& spec, DType saved, DType dtype);

/// A hash of the text, and of every byte that the sources have in their files.
std::string digest_of(std::string_view text, const std::vector<const WeightSource*>& sources);

}  // namespace burnish
