#pragma once

#include <algorithm>
#include <cstdint>
#include <numbers>
#include <string_view>

#include "core/random.h"
#include "ops/spans.h"

// The scalar settings of the kernels. They are apart from kernels.h so that SIMD code can use them without ATen.

namespace burnish {

struct NormSettings {
  double epsilon = 1e-6;
  /// LayerNorm subtracts the mean; RMSNorm does not.
  bool centred = false;
  /// Added to the stored gain. Gemma stores it less 1.
  float gain_offset = 0;
};

enum class Activation { silu, gelu, gelu_tanh };

/// SiLU and the tanh form of GELU are both x * sigmoid(linear * x + cubic * x^3), so one kernel gates by either.
struct GateCurve {
  float linear = 1;
  float cubic = 0;

  static GateCurve of(Activation activation) {
    constexpr double slope = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    if (activation == Activation::silu) return {};
    return {static_cast<float>(slope), static_cast<float>(0.044715 * slope)};
  }
};

/// How an expert's gates and ups make its hidden units: activation(gate) * up, unless there is a limit.
struct ExpertGating {
  /// SiLU, or the tanh form of GELU.
  Activation activation = Activation::silu;
  /// gpt-oss has gate * sigmoid(gain * gate) * (up + 1). Its gates are cut at this from above, and its ups both ways.
  double limit = 0;
  double gain = 1;
};

struct Dropout {
  double rate = 0;
  /// Tells this place's masks from all others'.
  uint32_t site = 0;

  static Dropout at(std::string_view place, double rate) {
    return {.rate = rate, .site = static_cast<uint32_t>(RandomKey(0).with(place).bits())};
  }
};

struct AttentionSettings {
  double scale = 1;
  Visibility visibility;
  Dropout dropout;
  /// Unless it is 0, a scaled score s becomes soft_cap * tanh(s / soft_cap).
  double soft_cap = 0;
};

/// How a token is drawn from its logits. The cuts apply in this order.
struct DrawSettings {
  /// 0 takes the likeliest.
  double temperature = 0;
  int64_t top_k = 0;
  double top_p = 1;
  double min_p = 0;

  /// The factor on the logits. Its limit keeps the greatest weight at 1 for a temperature too small for fp32.
  [[nodiscard]] double sharpness() const { return temperature == 0 ? 1 : std::min(1 / temperature, 1e30); }
};

struct Choice {
  int32_t token = 0;
  /// Under the softmax at the temperature, or at 1 for a greedy choice. Nothing else of the sampling changes it.
  float log_prob = 0;
};

/// One AdamW update (Loshchilov and Hutter, 2019), with PyTorch's placement of epsilon.
struct AdamWStep {
  double learning_rate = 0;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
  /// Counts from 1.
  int64_t number = 1;
  /// Applied to the gradient first, for clipping.
  double gradient_scale = 1;
};

}  // namespace burnish
