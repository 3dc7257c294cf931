#pragma once

#include <stdexcept>

#include "ops/gpu/backend.h"

namespace burnish::testing {

/// The host's backend, but RoPE fails to launch, AdamW skips its last element, and attention is wrong backwards.
class FaultyBackend final : public gpu::Backend {
 public:
  void for_each(const gpu::ElementKernel& kernel, int64_t count) const override {
    if (std::holds_alternative<gpu::Rotate>(kernel)) throw std::runtime_error("no kernel image is available\nand more");
    right_.for_each(kernel, std::holds_alternative<gpu::AdamW>(kernel) ? count - 1 : count);
  }
  void for_rows(const gpu::RowKernel& kernel, int64_t rows, int64_t width) const override {
    right_.for_rows(kernel, rows, width);
  }
  void multiply(std::span<const gpu::Gemm> gemms) const override { right_.multiply(gemms); }
  [[nodiscard]] bool has_flash(DType /*dtype*/, int64_t /*head_width*/) const override { return true; }
  [[nodiscard]] std::pair<Tensor, Tensor> flash(const gpu::Flash& call) const override { return right_.flash(call); }
  [[nodiscard]] std::array<Tensor, 3> flash_backward(const gpu::Flash& call, const Tensor& grad_THK,
                                                     const Tensor& out_THK, const Tensor& log_sum_HT) const override {
    return right_.flash_backward(call, grad_THK * 1.1, out_THK, log_sum_HT);
  }

 private:
  const Backend& right_ = gpu::host_backend();
};

}  // namespace burnish::testing
