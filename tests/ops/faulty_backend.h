#pragma once

#include <stdexcept>

#include "ops/gpu/backend.h"

namespace burnish::testing {

/// The host's backend, but RoPE fails to launch, AdamW skips its last chunk, and attention is wrong backwards.
class FaultyBackend final : public gpu::Backend {
 public:
  void for_each(const gpu::ElementKernel& kernel, gpu::Format format, int64_t packs) const override {
    if (std::holds_alternative<gpu::Rotate>(kernel)) throw std::runtime_error("no kernel image is available\nand more");
    right_.for_each(kernel, format, packs);
  }
  void for_rows(const gpu::RowKernel& kernel, gpu::Format format, int64_t rows, int packs) const override {
    right_.for_rows(kernel, format, std::holds_alternative<gpu::AdamW>(kernel) ? rows - 1 : rows, packs);
  }
  void multiply(std::span<const gpu::Gemm> gemms) const override { right_.multiply(gemms); }
  [[nodiscard]] bool has_groups(DType /*dtype*/) const override { return true; }
  [[nodiscard]] Tensor multiply_groups(const Tensor& a, const Tensor& b, const Tensor& ends_E) const override {
    return right_.multiply_groups(a, b, ends_E);
  }
  [[nodiscard]] bool has_flash(DType /*dtype*/, int64_t /*head_width*/) const override { return true; }
  [[nodiscard]] std::pair<Tensor, Tensor> flash(const gpu::Flash& call) const override { return right_.flash(call); }
  [[nodiscard]] std::array<Tensor, 3> flash_backward(const gpu::Flash& call, const Tensor& grad_THK,
                                                     const Tensor& out_THK, const Tensor& log_sums) const override {
    return right_.flash_backward(call, grad_THK * 1.1, out_THK, log_sums);
  }

 private:
  const Backend& right_ = gpu::host_backend();
};

}  // namespace burnish::testing
