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

void widen_some(const Backend& backend, const Tensor& out_EOI, std::span<const Quantized> sources,
                const Tensor& ends_E) {
  const Quantized& first = sources[0];
  const auto each_member = [&](const Tensor& x) { return static_cast<uint32_t>(x.nbytes() / first.members); };
  Widen kernel{.out = out_EOI.data_ptr(),
               .ends = elements<int32_t>(ends_E),
               .height = static_cast<uint32_t>(out_EOI.size(1)),
               .source_rows = static_cast<uint32_t>(first.rows),
               .member_rows = static_cast<uint32_t>(first.rows / first.members),
               .member_codes = each_member(first.codes),
               .member_scales = each_member(first.scales)};
  std::vector<Tensor> codes;
  int64_t width = out_EOI.size(2);
  for (size_t i = 0; const Quantized& packed : sources) {
    kernel.sources[i++] = {.codes = static_cast<const uint8_t*>(elements(codes.emplace_back(packed.codes))),
                           .levels = elements<float>(packed.levels),
                           .scales = static_cast<const uint8_t*>(elements(packed.scales)),
                           .scale_levels = elements<float>(packed.scale_levels),
                           .block = static_cast<uint32_t>(packed.block),
                           .has_four_bits = packed.has_four_bits(),
                           .has_zeros = packed.has_zeros};
    width = std::gcd(width, packed.block);
  }
  const Format format = format_with_room(out_EOI, width, {}, codes);
  for (Widen::Source& source : kernel.sources) source.block /= format.pack;
  kernel.matrix_stride = out_EOI.stride(0) / format.pack;
  kernel.row_stride = out_EOI.stride(1) / format.pack;
  kernel.packs = static_cast<int>(out_EOI.size(2) / format.pack);
  backend.for_rows(kernel, format, std::ssize(sources) * first.rows, kernel.packs);
}

GatedRow gated_row(const RowGating& gating, int64_t width, Format format) {
  const auto& [activation, limit, gain] = gating.units;
  return {.packs = static_cast<uint32_t>(width / format.pack),
          .curve = limit > 0 ? GateCurve{static_cast<float>(gain)} : GateCurve::of(activation),
          .limit = limit > 0 ? static_cast<float>(limit) : INFINITY,
          .up_offset = limit > 0 ? 1.0F : 0.0F,
          .is_interleaved = gating.is_interleaved};
}

}  // namespace

void GpuGroupKernels::widen(const Tensor& out_EOI, std::span<const Quantized> sources, const Tensor& ends_E) const {
  for (size_t first = 0; first < sources.size(); first += Widen::most_sources) {
    widen_some(backend_, out_EOI.slice(0, static_cast<int64_t>(first) * sources[0].rows / out_EOI.size(1)),
               sources.subspan(first, std::min(Widen::most_sources, sources.size() - first)),
               first == 0 ? ends_E : Tensor());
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
                          const RowGating& gating) const {
  const Format format = format_with_room(out_MF, out_MF.size(1), {wide_MW, shares_M});
  backend_.for_each(SharedGlu{.out = out_MF.data_ptr(),
                              .stride = out_MF.stride(0) / format.pack,
                              .wide = elements(wide_MW),
                              .shares = elements(shares_M),
                              .form = gated_row(gating, out_MF.size(1), format)},
                    format, out_MF.numel() / format.pack);
}

Tensor GpuGroupKernels::glu_backward(const Tensor& grad_wide_MW, const Tensor& grad_MF, const Tensor& wide_MW,
                                     const Tensor& shares_M, const RowGating& gating) const {
  Tensor grad_shares_M = at::empty_like(shares_M);
  const Format format = format_with_room(grad_wide_MW, grad_MF.size(1), {grad_MF, wide_MW, shares_M});
  const SharedGluBackward kernel{.grad_wide = grad_wide_MW.data_ptr(),
                                 .stride = grad_wide_MW.stride(0) / format.pack,
                                 .grad_shares = elements(grad_shares_M),
                                 .grads = elements(grad_MF),
                                 .wide = elements(wide_MW),
                                 .shares = elements(shares_M),
                                 .form = gated_row(gating, grad_MF.size(1), format)};
  backend_.for_rows(kernel, format, grad_MF.size(0), static_cast<int>(kernel.form.packs));
  return grad_shares_M;
}

}  // namespace burnish::gpu
