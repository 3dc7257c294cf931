#pragma once

#include <stdexcept>

#include "ops/forwarding_backend.h"

namespace burnish::testing {

/// The host's backend, but RoPE fails to launch, AdamW skips its last chunk, and attention is wrong backwards.
class FaultyBackend final : public ForwardingBackend {
 public:
  void for_each(const gpu::ElementKernel& kernel, gpu::Format format, int64_t packs) const override {
    if (std::holds_alternative<gpu::Rotate>(kernel)) throw std::runtime_error("no kernel image is available\nand more");
    ForwardingBackend::for_each(kernel, format, packs);
  }
  void for_rows(const gpu::RowKernel& kernel, gpu::Format format, int64_t rows, int packs) const override {
    ForwardingBackend::for_rows(kernel, format, std::holds_alternative<gpu::AdamW>(kernel) ? rows - 1 : rows, packs);
  }
  [[nodiscard]] std::array<Tensor, 3> flash_backward(const gpu::Flash& call, const Tensor& grad_THK,
                                                     const Tensor& out_THK, const Tensor& log_sums) const override {
    return ForwardingBackend::flash_backward(call, grad_THK * 1.1, out_THK, log_sums);
  }
};

}  // namespace burnish::testing
