#pragma once

#include <array>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ops/kernels/recurrent.h"
#include "ops/kernels/settings.h"
#include "ops/rotation.h"

// The parts of which a family composes each layer. Modules are named as in transformers, from the layer on.

namespace burnish {

/// Whether queries and keys are normalised: each head by itself, or all of a token's heads as one vector.
enum class QkNorm { none, each_head, all_heads };

struct AttentionConfig {
  struct Names {
    /// Queries, keys and values, or one module for all three.
    std::vector<std::string> qkv;
    std::string out;
    std::string query_norm;
    std::string key_norm;
  };

  Names names;
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_width = 0;
  bool qkv_bias = false;
  bool out_bias = false;
  QkNorm qk_norm = QkNorm::none;
  std::optional<Rope> rope;
  double scale = 1;
  Visibility visibility;
  /// See AttentionSettings.
  double soft_cap = 0;
  double dropout = 0;
  /// Each head's queries come with as many gates, whose sigmoids scale its output (Qiu et al., 2025).
  bool gated = false;

  [[nodiscard]] std::vector<std::string> linear_modules() const {
    std::vector<std::string> modules = names.qkv;
    modules.push_back(names.out);
    return modules;
  }
};

/// Gated DeltaNet, as Qwen3-Next has it.
struct DeltaNetConfig {
  std::string module;
  DeltaShape shape;
  int64_t taps = 0;
  /// Whether two projections, whose outputs go key head by key head, stand for its four.
  bool is_fused = false;

  [[nodiscard]] std::vector<std::string> linear_modules() const {
    const std::string in = module + ".in_proj_";
    if (is_fused) return {in + "qkvz", in + "ba", module + ".out_proj"};
    return {in + "qkv", in + "z", in + "b", in + "a", module + ".out_proj"};
  }
};

/// A convolution between two gates, as LFM2 has it.
struct GatedConvolutionConfig {
  std::string module;
  int64_t taps = 0;
  bool bias = false;

  [[nodiscard]] std::vector<std::string> linear_modules() const { return {module + ".in_proj", module + ".out_proj"}; }
};

struct MlpConfig {
  /// The gate and the up projection, or one module for both. Without a gate, it is the up projection alone.
  std::vector<std::string> inputs;
  std::string down;
  int64_t width = 0;
  Activation activation = Activation::silu;
  bool gated = true;
  bool bias = false;

  [[nodiscard]] std::vector<std::string> linear_modules() const {
    std::vector<std::string> modules = inputs;
    modules.push_back(down);
    return modules;
  }
};

struct RouterConfig {
  /// How many experts each token goes to.
  int64_t choices = 0;
  /// Whether the shares of a token's experts are scaled to add up to 1.
  bool renormalised = false;
  /// In training, the input is multiplied by uniform noise within this distance of 1.
  double jitter = 0;
};

/// SwiGLU experts behind a router.
struct MixtureConfig {
  /// The module that holds them, and each one's gate, up and down. See ExpertNames.
  std::string module;
  std::array<std::string, 3> expert;
  int64_t experts = 0;
  int64_t expert_width = 0;
  RouterConfig router;
  /// An expert that every token goes to, and the module, if any, whose sigmoid scales its output.
  std::optional<MlpConfig> shared;
  std::string shared_gate;
  /// Whether transformers 4 had the family, with a linear module for the router and for each expert's matrix. PEFT then
  /// takes those modules' names as targets.
  bool had_modules = true;

  /// Other than those of the router and its experts.
  [[nodiscard]] std::vector<std::string> linear_modules() const {
    std::vector<std::string> modules = shared ? shared->linear_modules() : std::vector<std::string>();
    if (!shared_gate.empty()) modules.push_back(shared_gate);
    return modules;
  }
};

/// The norms of one branch of the residual stream. An empty name stands for none.
struct BranchNorms {
  std::string before;
  /// On the branch's output, before that is added to the stream.
  std::string after;
};

struct LayerConfig {
  /// What passes information between tokens.
  std::variant<AttentionConfig, DeltaNetConfig, GatedConvolutionConfig> mixer;
  std::variant<MlpConfig, MixtureConfig> feed_forward;
  BranchNorms mixer_norms;
  BranchNorms feed_forward_norms;
  /// The factor on both branches' outputs.
  double residual_scale = 1;

  /// These throw unless the layer has such a part.
  [[nodiscard]] AttentionConfig& attention() { return std::get<AttentionConfig>(mixer); }
  [[nodiscard]] const AttentionConfig& attention() const { return std::get<AttentionConfig>(mixer); }
  [[nodiscard]] MlpConfig& mlp() { return std::get<MlpConfig>(feed_forward); }
  [[nodiscard]] const MlpConfig& mlp() const { return std::get<MlpConfig>(feed_forward); }
  /// Null in a dense layer.
  [[nodiscard]] const MixtureConfig* mixture() const { return std::get_if<MixtureConfig>(&feed_forward); }
};

}  // namespace burnish
