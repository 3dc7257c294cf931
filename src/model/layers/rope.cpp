#include "model/layers/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"

namespace burnish {
namespace {

constexpr double turn = 2 * std::numbers::pi;

/// Slows each frequency by `factor` where `share_J` is 1, keeps it where that is 0, and blends in between.
Tensor slowed(const Tensor& frequencies_J, double factor, const Tensor& share_J) {
  return at::lerp(frequencies_J, frequencies_J / factor, share_J.clamp(0, 1));
}

/// Llama 3.1 (Grattafiori et al., 2024): by how often a channel turns within the original context.
Rope llama3(const Tensor& frequencies_J, const Json& parameters, double context) {
  const auto low = field<double>(parameters, "low_freq_factor");
  const auto high = field<double>(parameters, "high_freq_factor");
  const Tensor turns_J = frequencies_J * (context / turn);
  return {slowed(frequencies_J, field<double>(parameters, "factor"), (high - turns_J) / (high - low))};
}

/// YaRN (Peng et al., 2023): the same idea with a ramp over channels, and a temperature on attention.
Rope yarn(const Tensor& frequencies_J, const Json& parameters, double context, double max_positions) {
  const auto pairs = static_cast<double>(frequencies_J.size(0));
  const auto channel_that_turns = [&](const char* key, double usual) {
    const double turns = field(parameters, key, 0.0);
    return pairs * std::log(context / (turn * (turns == 0 ? usual : turns))) /
           std::log(field<double>(parameters, "rope_theta"));
  };
  const bool whole_channels = field(parameters, "truncate", true);
  const double fast = channel_that_turns("beta_fast", 32);
  const double slow = channel_that_turns("beta_slow", 1);
  const double first = std::max(whole_channels ? std::floor(fast) : fast, 0.0);
  const double last = std::min(whole_channels ? std::ceil(slow) : slow, 2 * pairs - 1);
  const Tensor share_J = (at::arange(pairs, at::kFloat) - first) / (first == last ? 0.001 : last - first);

  const double factor = field(parameters, "factor", max_positions / context);
  const auto gain = [&](double weight) { return 1 + 0.1 * weight * std::log(std::max(factor, 1.0)); };
  const double over = field(parameters, "mscale", 0.0);
  const double under = field(parameters, "mscale_all_dim", 0.0);
  return {slowed(frequencies_J, factor, share_J),
          field(parameters, "attention_factor", over != 0 && under != 0 ? gain(over) / gain(under) : gain(1))};
}

}  // namespace

Json rope_parameters(const Json& config) {
  const char* key = has(config, "rope_scaling") && !config["rope_scaling"].empty() ? "rope_scaling" : "rope_parameters";
  Json parameters = has(config, key) ? config[key] : Json::object();
  if (!parameters.is_object() ||
      std::any_of(parameters.begin(), parameters.end(), [](const Json& value) { return value.is_structured(); })) {
    // Lists belong to kinds that are refused by name, which is the better message.
    if (!has(parameters, "rope_type") && !has(parameters, "type")) {
      throw InputError(fmt::format("\"{}\" is not one set of RoPE settings for all layers.", key),
                       "Burnish does not support settings by layer type.");
    }
  }
  parameters["rope_type"] = field(parameters, "rope_type", field<std::string>(parameters, "type", "default"));
  parameters["rope_theta"] = field(parameters, "rope_theta", field(config, "rope_theta", 10'000.0));
  return parameters;
}

Rope read_rope(const Json& config, int64_t head_width, int64_t max_positions) {
  const Json parameters = rope_parameters(config);
  if (field(parameters, "partial_rotary_factor", field(config, "partial_rotary_factor", 1.0)) != 1 ||
      head_width % 2 != 0) {
    throw InputError("\"partial_rotary_factor\" or an odd \"head_dim\" leaves some channels without RoPE.",
                     "Burnish supports only RoPE on whole heads.");
  }
  const Tensor exponents_J = at::arange(0, head_width, 2, at::kFloat) / head_width;
  const Tensor frequencies_J = at::pow(field<double>(parameters, "rope_theta"), exponents_J).reciprocal();
  const auto positions = static_cast<double>(max_positions);
  constexpr const char* context_key = "original_max_position_embeddings";
  const double context = field(config, context_key, field(parameters, context_key, positions));

  const auto type = field<std::string>(parameters, "rope_type");
  Rope rope;
  if (type == "default") {
    rope = {frequencies_J};
  } else if (type == "linear") {
    rope = {frequencies_J / field<double>(parameters, "factor")};
  } else if (type == "llama3") {
    rope = llama3(frequencies_J, parameters, context);
  } else if (type == "yarn") {
    rope = yarn(frequencies_J, parameters, context, positions);
  } else {
    throw InputError(fmt::format("the RoPE scaling {} is not supported.", in_quotes(type)),
                     "Burnish has \"default\", \"linear\", \"llama3\" and \"yarn\".");
  }
  if (!rope.frequencies_J.isfinite().all().item<bool>()) {
    throw InputError("the RoPE settings give no finite frequencies.",
                     "\"rope_theta\" and \"factor\" must be positive.");
  }
  return rope;
}

void write_both_rope_forms(Json& config) {
  const Json parameters = rope_parameters(config);
  Json scaling = parameters;
  scaling.erase("rope_theta");
  config["rope_theta"] = parameters["rope_theta"];
  config["rope_scaling"] = parameters["rope_type"] == "default" ? Json() : scaling;
  config["rope_parameters"] = parameters;
}

}  // namespace burnish
