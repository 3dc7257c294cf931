#pragma once

#include <array>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ops/experts/experts.h"
#include "ops/experts/routing.h"
#include "ops/kernels/recurrent.h"
#include "ops/kernels/settings.h"
#include "ops/rotation.h"

// The parts of which a family composes each layer. Modules are named as in transformers, from the layer on.

namespace burnish {

/// Whether queries and keys are normalised: each head by itself, or all of a token's heads as one vector.
enum class QkNorm { none, each_head, all_heads };

struct AttentionConfig {
  struct Names {
    /// Queries, keys and values, or one module for all three. Without the third, values are the keys as they are
    /// projected. A layer that reuses another's keys and values has only the first.
    std::vector<std::string> qkv;
    std::string out;
    std::string query_norm;
    std::string key_norm;
    /// The module that holds its "sinks", if it has any.
    std::string sinks;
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
  /// Each head's values are normalised, with no gain.
  bool normalises_values = false;
  /// The layer that makes its keys and values, where several use the same. That may be itself.
  std::optional<int64_t> kv_layer;

  [[nodiscard]] std::vector<std::string> linear_modules() const {
    std::vector<std::string> modules = names.qkv;
    modules.push_back(names.out);
    return modules;
  }
};

/// Multi-head latent attention (DeepSeek-AI, 2024): keys and values are made from one narrow vector for each token.
struct LatentAttentionConfig {
  std::string module;
  int64_t heads = 0;
  /// Queries have such a vector of their own, unless this is 0.
  int64_t query_rank = 0;
  int64_t kv_rank = 0;
  /// A head's keys have some channels of their own, and some that all heads share and that RoPE turns.
  int64_t own_width = 0;
  int64_t turned_width = 0;
  int64_t value_width = 0;
  Rope rope;
  /// Whether RoPE's pairs are neighbouring channels.
  bool is_interleaved = true;
  double scale = 1;
  bool bias = false;
  double dropout = 0;

  [[nodiscard]] std::vector<std::string> linear_modules() const {
    std::vector<std::string> modules = {"q_a_proj", "q_b_proj", "kv_a_proj_with_mqa", "kv_b_proj", "o_proj"};
    if (query_rank == 0) modules = {"q_proj", "kv_a_proj_with_mqa", "kv_b_proj", "o_proj"};
    for (std::string& name : modules) name.insert(0, module + ".");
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

/// The norms of one branch of the residual stream. An empty name stands for none.
struct BranchNorms {
  std::string before;
  /// On the branch's output, before that is added to the stream.
  std::string after;
};

/// Experts behind a router.
struct MixtureConfig {
  /// How a family's checkpoints hold the experts. See ExpertNames.
  enum class Storage {
    /// A module for each matrix, or stacks that stand for those.
    modules,
    /// Only stacks: experts by outputs by inputs, with the gates before the ups.
    stacks,
    /// Only stacks, each with a bias: experts by inputs by outputs, with gates and ups by turns.
    interleaved_stacks,
  };

  /// The module that holds them, unless the layer itself does, and each one's gate, up and down.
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
  Storage storage = Storage::modules;
  ExpertGating gating;
  std::string router_module = "gate";
  bool router_bias = false;
  /// Gemma 4's router normalises its input, and has a learned factor for each channel and each expert.
  bool router_has_scales = false;
  /// Around the routed experts, and around the shared one. The router sees the input before either.
  BranchNorms norms;
  BranchNorms shared_norms;

  /// Other than those that transformers 5 made into bare parameters.
  [[nodiscard]] std::vector<std::string> linear_modules() const {
    std::vector<std::string> modules = shared ? shared->linear_modules() : std::vector<std::string>();
    if (!shared_gate.empty()) modules.push_back(shared_gate);
    if (router_has_scales) modules.push_back(router_module + ".proj");
    return modules;
  }
};

struct LayerConfig {
  /// What passes information between tokens.
  std::variant<AttentionConfig, LatentAttentionConfig, DeltaNetConfig, GatedConvolutionConfig> mixer;
  std::variant<MlpConfig, MixtureConfig> feed_forward;
  BranchNorms mixer_norms;
  BranchNorms feed_forward_norms;
  /// The factor on both branches' outputs.
  double residual_scale = 1;
  /// A buffer that holds a factor on the layer's whole output, if it has one.
  std::string output_scale;

  /// These throw unless the layer has such a part.
  [[nodiscard]] AttentionConfig& attention() { return std::get<AttentionConfig>(mixer); }
  [[nodiscard]] const AttentionConfig& attention() const { return std::get<AttentionConfig>(mixer); }
  [[nodiscard]] MlpConfig& mlp() { return std::get<MlpConfig>(feed_forward); }
  [[nodiscard]] const MlpConfig& mlp() const { return std::get<MlpConfig>(feed_forward); }
  /// Null in a dense layer.
  [[nodiscard]] const MixtureConfig* mixture() const { return std::get_if<MixtureConfig>(&feed_forward); }
};

}  // namespace burnish
