#pragma once

#include <cstring>

#include "core/error.h"
#include "ops/kernels/gpu/backend.h"
#include "ops/kernels/kernels.h"
#include "ops/kernels/sim/streams.h"
#include "ops/transfers.h"

namespace burnish::gpu {

/// The elements of a contiguous tensor; null for an undefined one.
template <class T = void>
T* elements(const Tensor& x) {
  if (!x.defined()) return nullptr;
  require(x.is_contiguous(), "GPU kernels get contiguous tensors");
  sim::touch(x, sim::Access::read);
  if constexpr (std::is_arithmetic_v<T>) return x.data_ptr<T>();
  return static_cast<T*>(x.data_ptr());
}

/// How to go over arrays of one float type, in rows of `width`. Packs are full if they divide a row, and if these
/// arrays and the `others`, which may have any type, are aligned. Undefined tensors do not count.
Format format_for(int64_t width, at::TensorList arrays, at::TensorList others = {});

inline Element element_of(DType type) {
  return type == at::kFloat ? Element::f32 : type == at::kHalf ? Element::f16 : Element::bf16;
}

/// The keys are optional.
inline DropMask mask_for(const Tensor& keys_T, Dropout dropout) {
  return {dropout.rate > 0 ? elements<int64_t>(keys_T) : nullptr, dropout.site, dropout_hash::threshold(dropout.rate),
          static_cast<float>(1 / (1 - dropout.rate))};
}

inline Tensor floats_beside(const Tensor& x, at::IntArrayRef shape) {
  return at::empty(shape, x.options().dtype(at::kFloat));
}

/// A copy of some structs on the device, as bytes.
template <class T>
Tensor table_on(at::Device device, std::span<const T> entries) {
  const Tensor bytes = at::empty({static_cast<int64_t>(entries.size_bytes())}, at::kByte);
  std::memcpy(bytes.data_ptr(), entries.data(), entries.size_bytes());
  return upload(bytes, device);
}

// The parts of the GPU's kernels that have files of their own. Each is as its namesake in Kernels.

/// Matrices of one shape, as they are stored, whether or not products transpose them.
Tensor widened(const Backend& backend, std::span<const Quantized> all, DType dtype);
void multiply_each(const Backend& backend, std::span<const Multiplication> all);

Attended attend(const Backend& backend, const AttentionInputs& inputs);
AttentionGradients attend_backward(const Backend& backend, const Tensor& grad_THK, const AttentionInputs& inputs,
                                   const Attended& attended);
/// The inputs' keys and values are those of each span in turn, without gaps.
Attended attend_in_tiles(const Backend& backend, const AttentionInputs& inputs);
AttentionGradients attend_in_tiles_backward(const Backend& backend, const Tensor& grad_THK,
                                            const AttentionInputs& inputs, const Attended& attended);
bool reads_pages(int64_t head_width);

Tensor convolve(const Backend& backend, const Convolution& inputs);
ConvolutionGradients convolve_backward(const Backend& backend, const Tensor& grad_TC, const Convolution& inputs);
/// The delta rule for one token of each sequence, from and to a cache.
Tensor delta_step(const Backend& backend, const DeltaRule& inputs);

void adamw_each(const Backend& backend, std::span<const AdamWShard> all, const AdamWStep& step);
Tensor sum_of_squares_of_all(const Backend& backend, std::span<const Tensor> all);

}  // namespace burnish::gpu
