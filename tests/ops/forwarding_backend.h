#pragma once

#include "ops/kernels/gpu/backend.h"

namespace burnish::testing {

/// The host's backend, for a test to change a part of.
class ForwardingBackend : public gpu::Backend {
 public:
  void for_each(const gpu::ElementKernel& kernel, gpu::Format format, int64_t packs) const override {
    host_.for_each(kernel, format, packs);
  }
  void for_rows(const gpu::RowKernel& kernel, gpu::Format format, int64_t rows, int packs) const override {
    host_.for_rows(kernel, format, rows, packs);
  }
  [[nodiscard]] bool has_tiles(DType dtype) const override { return host_.has_tiles(dtype); }
  void for_tiles(const gpu::ThinProducts& kernel, gpu::Element element) const override {
    host_.for_tiles(kernel, element);
  }
  void multiply(std::span<const gpu::Gemm> gemms) const override { host_.multiply(gemms); }
  [[nodiscard]] bool has_groups(DType dtype) const override { return host_.has_groups(dtype); }
  [[nodiscard]] Tensor multiply_groups(const Tensor& a, const Tensor& b, const Tensor& ends_E) const override {
    return host_.multiply_groups(a, b, ends_E);
  }
  [[nodiscard]] bool has_flash(DType dtype, int64_t head_width, bool shows_log_sums) const override {
    return host_.has_flash(dtype, head_width, shows_log_sums);
  }
  [[nodiscard]] std::pair<Tensor, Tensor> flash(const gpu::Flash& call) const override { return host_.flash(call); }
  [[nodiscard]] std::array<Tensor, 3> flash_backward(const gpu::Flash& call, const Tensor& grad_THK,
                                                     const Tensor& out_THK, const Tensor& log_sums) const override {
    return host_.flash_backward(call, grad_THK, out_THK, log_sums);
  }

 private:
  const Backend& host_ = gpu::host_backend();
};

}  // namespace burnish::testing
