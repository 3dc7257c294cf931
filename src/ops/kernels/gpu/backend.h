#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>

#include "ops/kernels/gpu/launch.h"
#include "ops/tensor.h"

namespace burnish::gpu {

/// c = op(a) op(b), or c += that, as BLAS takes it: column-major, with c of m by n. `a` and `b` have one type, and `c`
/// has that or fp32.
struct Gemm {
  struct Operand {
    /// Starts at its first element.
    Tensor tensor;
    int64_t leading = 0;
    bool transposed = false;
  };

  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  Operand a;
  Operand b;
  Operand c;
  bool adds = false;
};

/// Attention over stretches of rows (Dao, 2023). A causal stretch of queries ends at its last key.
struct Flash {
  Tensor q_THK;
  Tensor k_LGK;
  Tensor v_LGK;
  Tensor query_starts;
  Tensor key_starts;
  int64_t most_queries = 0;
  int64_t most_keys = 0;
  double scale = 1;
  bool causal = true;
  /// How many keys before its own a query sees, if not all.
  std::optional<int64_t> reach;
  /// See AttentionInputs. libtorch's backward passes always go by the output, and so need not be told.
  bool is_partial = false;
};

/// Whether one of libtorch's fused attentions takes heads of this type and width. 80 is compute capability 8.0.
inline bool suits_flash(DType dtype, int64_t head_width, int capability) {
  return head_width % 8 == 0 && (dtype != at::kBFloat16 || capability >= 80);
}

/// Whether that is FlashAttention-2, whose log-sums are laid out by token.
inline bool suits_flash_2(DType dtype, int64_t head_width, int capability) {
  return head_width % 8 == 0 && head_width <= 192 && dtype != at::kFloat && capability >= 80;
}

/// Whether tensor cores multiply this type.
inline bool suits_tiles(DType dtype, int capability) {
  return dtype == at::kHalf || (dtype == at::kBFloat16 && capability >= 80);
}

/// Whether libtorch has a grouped product that takes the sizes of its groups from the device.
inline bool suits_groups(DType dtype, int capability) {
  return dtype == at::kBFloat16 && (capability / 10 == 9 || capability / 10 == 10);
}

/// All that the GPU's kernels need of the device. It is kept thin, because all else can be run without one.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual void for_each(const ElementKernel& kernel, Format format, int64_t packs) const = 0;
  /// A row has `packs`.
  virtual void for_rows(const RowKernel& kernel, Format format, int64_t rows, int packs) const = 0;

  [[nodiscard]] virtual bool has_tiles(DType dtype) const = 0;
  virtual void for_tiles(const ThinProducts& kernel, Element element) const = 0;

  /// They are independent, and all have the same types.
  virtual void multiply(std::span<const Gemm> gemms) const = 0;

  [[nodiscard]] virtual bool has_groups(DType dtype) const = 0;
  /// As at::_grouped_mm: the groups are rows of `a` where `b` is a stack, and else stretches of the shared dimension.
  [[nodiscard]] virtual Tensor multiply_groups(const Tensor& a, const Tensor& b, const Tensor& ends_E) const = 0;

  [[nodiscard]] virtual bool has_flash(DType dtype, int64_t head_width, bool shows_log_sums) const = 0;
  /// The output, and the log of each softmax's denominator: tokens by heads if it `shows_log_sums`.
  [[nodiscard]] virtual std::pair<Tensor, Tensor> flash(const Flash& call) const = 0;
  /// The gradients of the queries, keys and values.
  [[nodiscard]] virtual std::array<Tensor, 3> flash_backward(const Flash& call, const Tensor& grad_THK,
                                                             const Tensor& out_THK, const Tensor& log_sums) const = 0;
};

/// The compute capability whose attention the host's backend stands in for.
constexpr int host_capability = 90;

/// Runs the same kernels, slowly, on tensors in host memory: those of the CPU and of the simulated device.
const Backend& host_backend();

/// For a Trace: it launches nothing, and counts. It stands for a GPU of this compute capability, or else for the host's
/// backend.
std::unique_ptr<const Backend> tracing_backend(std::optional<int> capability);

}  // namespace burnish::gpu
