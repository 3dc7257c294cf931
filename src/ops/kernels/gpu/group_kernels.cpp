#include "ops/kernels/gpu/group_kernels.h"

#include <numeric>

#include "ops/kernels/gpu/support.h"

namespace burnish::gpu {
namespace {

/// How to go over `width` elements at a time of `out`, which has room between its rows, and of these other arrays.
Format format_with_room(const Tensor& out, int64_t width, std::vector<Tensor> arrays, at::TensorList others = {}) {
  require(out.stride(-1) == 1, "the rows of a result are contiguous");
  for (const int64_t stride : out.strides().slice(0, out.dim() - 1)) width = std::gcd(width, stride);
  arrays.push_back(out.as_strided({1}, {1}));
  return format_for(width, arrays, others);
}

void stack_some(const Backend& backend, const Tensor& out_EOI, std::span<const Matrix> matrices) {
  Stack kernel{.out = out_EOI.data_ptr(), .height = static_cast<uint32_t>(out_EOI.size(1))};
  std::vector<Tensor> values;
  int64_t width = out_EOI.size(2);
  for (size_t i = 0; i < matrices.size(); ++i) {
    const std::optional<Quantized>& packed = matrices[i].quantized();
    values.push_back(packed ? packed->codes : matrices[i].dense().to(out_EOI.dtype()).contiguous());
    kernel.sources[i].values = elements(values.back());
    if (!packed) continue;
    kernel.sources[i] = {.values = kernel.sources[i].values,
                         .levels = elements<float>(packed->levels),
                         .scales = elements(packed->scales),
                         .scale_levels = elements<float>(packed->scale_levels),
                         .block = static_cast<uint32_t>(packed->block),
                         .has_four_bits = packed->has_four_bits(),
                         .has_zeros = packed->has_zeros};
    width = std::gcd(width, packed->block);
  }
  const Format format = format_with_room(out_EOI, width, {}, values);
  for (Stack::Source& source : kernel.sources) source.block /= format.pack;
  kernel.matrix_stride = out_EOI.stride(0) / format.pack;
  kernel.row_stride = out_EOI.stride(1) / format.pack;
  kernel.packs = static_cast<int>(out_EOI.size(2) / format.pack);
  backend.for_rows(kernel, format, std::ssize(matrices) * kernel.height, kernel.packs);
}

}  // namespace

void GpuGroupKernels::stack(const Tensor& out_EOI, std::span<const Matrix> matrices) const {
  for (size_t first = 0; first < matrices.size(); first += Stack::most_matrices) {
    stack_some(backend_, out_EOI.slice(0, static_cast<int64_t>(first)),
               matrices.subspan(first, std::min(Stack::most_matrices, matrices.size() - first)));
  }
}

void GpuGroupKernels::sum_rows(const Tensor& out_ND, const Tensor& x_TD, const Tensor& rows_NC) const {
  const Format format = format_with_room(out_ND, x_TD.size(1), {x_TD});
  const SumRows kernel{.out = out_ND.data_ptr(),
                       .stride = out_ND.stride(0) / format.pack,
                       .x = elements(x_TD),
                       .named = elements<int64_t>(rows_NC),
                       .count = static_cast<int>(rows_NC.size(1)),
                       .packs = static_cast<int>(x_TD.size(1) / format.pack)};
  backend_.for_rows(kernel, format, out_ND.size(0), kernel.packs);
}

Tensor GpuGroupKernels::multiply(const Tensor& x_MI, const Tensor& stack_EIO, const Tensor& ends_E) const {
  return backend_.multiply_groups(x_MI, stack_EIO, ends_E);
}

Tensor GpuGroupKernels::multiply_across(const Tensor& a_MO, const Tensor& b_MI, const Tensor& ends_E) const {
  return backend_.multiply_groups(a_MO.t(), b_MI, ends_E);
}

void GpuGroupKernels::glu(const Tensor& out_MF, const Tensor& wide_MW, const Tensor& shares_M,
                          Activation activation) const {
  const Format format = format_with_room(out_MF, out_MF.size(1), {wide_MW, shares_M});
  backend_.for_each(SharedGlu{.out = out_MF.data_ptr(),
                              .stride = out_MF.stride(0) / format.pack,
                              .wide = elements(wide_MW),
                              .shares = elements(shares_M),
                              .packs = static_cast<uint32_t>(out_MF.size(1) / format.pack),
                              .curve = GateCurve::of(activation)},
                    format, out_MF.numel() / format.pack);
}

Tensor GpuGroupKernels::glu_backward(const Tensor& grad_wide_MW, const Tensor& grad_MF, const Tensor& wide_MW,
                                     const Tensor& shares_M, Activation activation) const {
  Tensor grad_shares_M = at::empty_like(shares_M);
  const Format format = format_with_room(grad_wide_MW, grad_MF.size(1), {grad_MF, wide_MW, shares_M});
  const SharedGluBackward kernel{.grad_wide = grad_wide_MW.data_ptr(),
                                 .stride = grad_wide_MW.stride(0) / format.pack,
                                 .grad_shares = elements(grad_shares_M),
                                 .grads = elements(grad_MF),
                                 .wide = elements(wide_MW),
                                 .shares = elements(shares_M),
                                 .packs = static_cast<int>(grad_MF.size(1) / format.pack),
                                 .curve = GateCurve::of(activation)};
  backend_.for_rows(kernel, format, grad_MF.size(0), kernel.packs);
  return grad_shares_M;
}

}  // namespace burnish::gpu
