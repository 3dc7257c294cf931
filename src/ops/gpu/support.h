#pragma once

#include "core/error.h"
#include "ops/gpu/backend.h"
#include "ops/kernels.h"

namespace burnish::gpu {

/// The elements of a contiguous tensor; null for an undefined one.
template <class T = float>
T* elements(const Tensor& x) {
  if (!x.defined()) return nullptr;
  require(x.is_contiguous(), "GPU kernels get contiguous tensors");
  return x.data_ptr<T>();
}

inline Array array_of(const Tensor& x) {
  if (!x.defined()) return {};
  const DType type = x.scalar_type();
  require(x.is_contiguous() && (type == at::kFloat || type == at::kBFloat16 || type == at::kHalf),
          "GPU kernels get contiguous floats");
  return {x.data_ptr(), type == at::kFloat ? Element::f32 : type == at::kHalf ? Element::f16 : Element::bf16};
}

void multiply_each(const Backend& backend, std::span<const Multiplication> all);

Attended attend(const Backend& backend, const AttentionInputs& inputs);
AttentionGradients attend_backward(const Backend& backend, const Tensor& grad_THK, const AttentionInputs& inputs,
                                   const Attended& attended);

}  // namespace burnish::gpu
