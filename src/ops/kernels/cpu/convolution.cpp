#include "ops/kernels/cpu/recurrent.h"
#include "ops/kernels/cpu/simd_recurrent.h"
#include "ops/kernels/cpu/support.h"

namespace burnish::cpu {
namespace {

class ConvolutionRows {
 public:
  explicit ConvolutionRows(const Convolution& inputs)
      : x_(floats(inputs.x_LC)),
        history_(inputs.history_T3.const_data_ptr<int64_t>()),
        whole_{.count = inputs.taps_WC.size(0),
               .taps = floats(inputs.taps_WC),
               .stride = inputs.x_LC.size(1),
               .bias = floats(inputs.bias_C),
               .channels = inputs.x_LC.size(1),
               .then_silu = inputs.then_silu} {}

  /// For some channels from `first` on.
  [[nodiscard]] simd::ConvolutionRow at(int64_t token, int64_t first, int64_t channels) const {
    simd::ConvolutionRow row = whole_;
    row.channels = channels;
    row.taps += first;
    if (row.bias != nullptr) row.bias += first;
    for (int64_t tap = 0; tap < row.count; ++tap) {
      const int64_t back = row.count - 1 - tap;
      const int64_t source = back == 0 ? token : history_[(token + 1) * convolution_reach - back];
      row.x[tap] = source < 0 ? nullptr : x_ + source * row.stride + first;
    }
    return row;
  }

 private:
  const float* x_;
  const int64_t* history_;
  simd::ConvolutionRow whole_;
};

}  // namespace

Tensor convolve(const Convolution& inputs) {
  constexpr int64_t run = 16;
  const int64_t tokens = inputs.history_T3.size(0);
  const int64_t channels = inputs.x_LC.size(1);
  Tensor y_TC = at::empty({tokens, channels}, inputs.x_LC.options());
  const ConvolutionRows rows(inputs);
  run_tasks(ceil_div(tokens, run), [&, y = floats(y_TC)](int64_t task) {
    for (int64_t token = task * run; token < std::min(tokens, (task + 1) * run); ++token)
      simd::recurrent().convolve(y + token * channels, rows.at(token, 0, channels));
  });
  return y_TC;
}

ConvolutionGradients convolve_backward(const Tensor& grad_TC, const Convolution& inputs) {
  // A task has all tokens of some channels, so branches can add to the tokens that they share, in a fixed order.
  constexpr int64_t band = 512;
  const int64_t channels = inputs.x_LC.size(1);
  ConvolutionGradients result{at::empty_like(inputs.x_LC), at::zeros_like(inputs.taps_WC),
                              inputs.bias_C.defined() ? at::zeros_like(inputs.bias_C) : Tensor()};
  const ConvolutionRows rows(inputs);
  run_tasks(ceil_div(channels, band), [&, x = floats(inputs.x_LC), dx = floats(result.x_LC)](int64_t task) {
    const int64_t first = task * band;
    const int64_t count = std::min(band, channels - first);
    simd::ConvolutionSums sums{.taps = floats(result.taps_WC) + first,
                               .bias = result.bias_C.defined() ? floats(result.bias_C) + first : nullptr};
    const float* const grads = floats(grad_TC);
    for (int64_t token = 0, tokens = grad_TC.size(0); token < tokens; ++token) {
      // Only this token and later ones add to its row.
      std::fill_n(dx + token * channels + first, count, 0.0F);
      const simd::ConvolutionRow row = rows.at(token, first, count);
      for (int64_t tap = 0; tap < row.count; ++tap)
        sums.x[tap] = row.x[tap] != nullptr ? dx + (row.x[tap] - x) : nullptr;
      simd::recurrent().convolve_backward(sums, grads + token * channels + first, row);
    }
  });
  return result;
}

}  // namespace burnish::cpu
