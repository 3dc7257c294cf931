#include <algorithm>
#include <utility>

#include "ops/gpu/support.h"

namespace burnish::gpu {
namespace {

Tensor dense(const Backend& backend, const Matrix& matrix, DType dtype) {
  if (!matrix.quantized()) return matrix.dense().to(dtype);
  const auto& [codes, levels, scales, block, rows, columns] = *matrix.quantized();
  require(!levels.defined() || levels.numel() == 16, "a weight has 4-bit or int8 codes");
  const Tensor x = at::empty({rows, columns}, codes.options().dtype(dtype));
  const Dequantize kernel{
      array_of(x), static_cast<const uint8_t*>(codes.const_data_ptr()), elements(levels), elements(scales), block,
      x.numel()};
  backend.for_each(kernel, (x.numel() + 1) / 2);
  return matrix.transposed() ? x.t() : x;
}

/// What BLAS reads as the transpose of `x`. ATen leaves any stride on a dimension of size 1.
Gemm::Operand as_transpose(const Tensor& x) {
  const auto leading = [&](int64_t outer) { return x.size(outer) == 1 ? x.size(1 - outer) : x.stride(outer); };
  const auto runs_along = [&](int64_t inner) {
    return (x.stride(inner) == 1 || x.size(inner) == 1) && leading(1 - inner) >= x.size(inner);
  };
  if (runs_along(1)) return {x, leading(0), false};
  return runs_along(0) ? Gemm::Operand{x, leading(1), true} : as_transpose(x.contiguous());
}

/// Column-major, out = a b is out' = b' a'.
Gemm gemm_for(const Backend& backend, const Tensor& out, const Product& product, bool adds) {
  const DType dtype = out.dtype() == at::kFloat ? product.a.scalar_type() : out.scalar_type();
  return {.m = out.size(1),
          .n = out.size(0),
          .k = product.a.size(1),
          .a = as_transpose(dense(backend, product.b, dtype)),
          .b = as_transpose(product.a.to(dtype)),
          .c = as_transpose(out),
          .adds = adds};
}

}  // namespace

void multiply_each(const Backend& backend, std::span<const Multiplication> all) {
  size_t terms = 0;
  for (const auto& [out, products, into] : all) {
    terms = std::max(terms, products.size());
    if (into == Into::overwrite && (products.empty() || products[0].a.size(1) == 0)) out.zero_();
  }
  // The first terms of all go together, and then the second ones.
  for (size_t term = 0; term < terms; ++term) {
    std::vector<Gemm> gemms;
    for (const auto& [out, products, into] : all) {
      if (term >= products.size() || out.numel() == 0 || products[term].a.size(1) == 0) continue;
      Gemm next = gemm_for(backend, out, products[term], into == Into::add || term > 0);
      if (!gemms.empty() &&
          (next.a.tensor.dtype() != gemms[0].a.tensor.dtype() || out.dtype() != gemms[0].c.tensor.dtype())) {
        backend.multiply(std::exchange(gemms, {}));
      }
      gemms.push_back(std::move(next));
    }
    if (!gemms.empty()) backend.multiply(gemms);
  }
}

}  // namespace burnish::gpu
