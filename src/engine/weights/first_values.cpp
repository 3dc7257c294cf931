#include "engine/weights/first_values.h"

#include <algorithm>
#include <cmath>

namespace burnish {
namespace {

/// A uniform start is within 1 / sqrt(inputs).
Tensor drawn(const Parameter& parameter, RandomKey key) {
  Tensor value = at::zeros(parameter.weight.spec().shape, at::kFloat);
  if (parameter.start == Parameter::Start::zeros) return value;
  const double bound = 1 / std::sqrt(value.size(1));
  auto* elements = value.data_ptr<float>();
  for (int64_t i = 0; i < value.numel(); ++i) {
    const bool is_normal = parameter.start == Parameter::Start::normal;
    elements[i] =
        static_cast<float>(is_normal ? key.normal(i) * parameter.deviation : (2 * key.uniform(i) - 1) * bound);
  }
  return value;
}

/// Orthonormal columns near the leading left singular vectors, by subspace iteration (Halko et al., 2011).
Tensor leading_basis(const Tensor& w_OI, int64_t rank, int64_t rounds, RandomKey key) {
  const auto orthonormal = [](const Tensor& x) { return std::get<0>(at::linalg_qr(x)); };
  const Parameter probe{Weight({.shape = {w_OI.size(1), rank}}), Parameter::Start::normal};
  Tensor basis_OR = orthonormal(w_OI.mm(drawn(probe, key).to(w_OI.dtype())));
  for (int64_t round = 0; round < rounds; ++round) basis_OR = orthonormal(w_OI.mm(orthonormal(w_OI.t().mm(basis_OR))));
  return basis_OR;
}

/// The same exactly. The Gram matrix of the shorter side takes a fraction of the time of a whole decomposition.
Tensor exact_basis(const Tensor& w_OI, int64_t rank) {
  const bool is_wide = w_OI.size(0) <= w_OI.size(1);
  const Tensor vectors = std::get<1>(at::linalg_eigh(is_wide ? w_OI.mm(w_OI.t()) : w_OI.t().mm(w_OI))).slice(1, -rank);
  return is_wide ? vectors : std::get<0>(at::linalg_qr(w_OI.mm(vectors)));
}

}  // namespace

FirstValues::FirstValues(const ModelSpec& model_spec, DType dtype, const Quantization& quantization, RandomKey key)
    : model_spec_(model_spec), dtype_(dtype), quantization_(quantization), key_(key) {
  for (const ModelTensor& tensor : model_spec.model.tensors) by_name_.emplace(tensor.name, &tensor);
}

Tensor FirstValues::of(const Parameter& parameter) {
  switch (parameter.start) {
    case Parameter::Start::principal:
      return principal_factor(*by_name_.at(parameter.source), parameter.weight);
    case Parameter::Start::row_norms:
      return at::linalg_vector_norm(base_of(*by_name_.at(parameter.source)), 2, 1);
    default:
      return drawn(parameter, key_.with(parameter.weight.spec().name));
  }
}

Tensor FirstValues::base_of(const ModelTensor& tensor) const {
  const WeightSource& source = *model_spec_.weights.source_of(tensor.weight);
  const Tensor value = read_weight(source, tensor.weight.spec(), dtype_, quantization_).to(dtype_).to(at::kFloat);
  return tensor.transposed ? value.t() : value;
}

/// PiSSA (Meng et al., 2024). It is in fp64 and fixes each pair's sign, so that ranks agree whatever their threads.
Tensor FirstValues::principal_factor(const ModelTensor& tensor, const Weight& weight) {
  const Adapter& adapter = *tensor.adapter;
  if (std::exchange(decomposed_, &tensor) != &tensor) {
    const Tensor w_OI = base_of(tensor).to(at::kDouble);
    const int64_t wanted = adapter.down.spec().shape[0];
    const int64_t rank = std::min({wanted, w_OI.size(0), w_OI.size(1)});
    const int64_t rounds = *model_spec_.tuning.lora->pissa_rounds();
    const Tensor basis_OR = rounds == LoraConfig::exact_svd ? exact_basis(w_OI, rank)
                                                            : leading_basis(w_OI, rank, rounds, key_.with(tensor.name));
    const auto [left_RR, values_R, right_RI] = at::linalg_svd(basis_OR.t().mm(w_OI), /*full_matrices=*/false);
    const Tensor signs_R = right_RI.gather(1, right_RI.abs().argmax(1, /*keepdim=*/true)).squeeze(1).sign();
    const Tensor roots_R = (values_R / adapter.scale).sqrt() * signs_R;
    // The trained pair starts as the very numbers that the frozen one is kept as, so that the two cancel.
    const auto kept = [&](const Tensor& x_RX) {
      return at::constant_pad_nd(x_RX, {0, 0, 0, wanted - rank}).to(dtype_).to(at::kFloat);
    };
    down_RI_ = kept(right_RI * roots_R.unsqueeze(1)).contiguous();
    up_OR_ = kept((basis_OR.mm(left_RR) * roots_R).t()).t().contiguous();
  }
  return weight == adapter.down || weight == tensor.beneath->down ? down_RI_ : up_OR_;
}

}  // namespace burnish
