#include "model/families/rope_fields.h"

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

/// LongRoPE (Ding et al., 2024): a factor for each pair of channels, from one list for short sequences and another for
/// long ones.
Rope long_rope(const Tensor& periods_J, const Json& parameters, double context, double max_positions) {
  const auto slowed_by = [&](const char* key) {
    const Json& factors = member(parameters, key);
    const auto is_factor = [](const Json& factor) { return factor.is_number() && factor > 0; };
    if (!factors.is_array() || std::ssize(factors) != periods_J.size(0) ||
        !std::all_of(factors.begin(), factors.end(), is_factor)) {
      throw InputError(
          fmt::format("the \"{}\" of \"longrope\" must be a list of {} positive numbers.", key, periods_J.size(0)),
          "Give one for each pair of channels that RoPE turns.");
    }
    return (at::tensor(factors.get<std::vector<float>>()) * periods_J).reciprocal();
  };
  const double factor = std::max(field(parameters, "factor", max_positions / context), 1.0);
  return {.frequencies_J = slowed_by("short_factor"),
          .amplitude = field(parameters, "attention_factor", std::sqrt(1 + std::log(factor) / std::log(context))),
          .long_frequencies_J = slowed_by("long_factor")};
}

double turned_share(const Json& config) {
  return field(rope_parameters(config), "partial_rotary_factor", field(config, "partial_rotary_factor", 1.0));
}

constexpr const char* context_key = "original_max_position_embeddings";

}  // namespace

Json rope_parameters(const Json& config) {
  const char* key = has(config, "rope_scaling") && !config["rope_scaling"].empty() ? "rope_scaling" : "rope_parameters";
  Json parameters = has(config, key) ? config[key] : Json::object();
  if (!parameters.is_object() ||
      std::any_of(parameters.begin(), parameters.end(), [](const Json& value) { return value.is_object(); })) {
    if (!has(parameters, "rope_type") && !has(parameters, "type")) {
      throw InputError(fmt::format("\"{}\" is not one set of RoPE settings for all layers.", key),
                       "This family has no settings by layer type.");
    }
  }
  parameters["rope_type"] = field(parameters, "rope_type", field<std::string>(parameters, "type", "default"));
  parameters["rope_theta"] = field(parameters, "rope_theta", field(config, "rope_theta", 10'000.0));
  return parameters;
}

Rope read_rope(const Json& config, int64_t head_width, int64_t max_positions) {
  if (turned_share(config) != 1) {
    throw InputError("\"partial_rotary_factor\" leaves some channels without RoPE.",
                     "This family has RoPE on whole heads, so remove that key.");
  }
  return read_partial_rope(config, head_width, max_positions);
}

Rope read_partial_rope(const Json& config, int64_t head_width, int64_t max_positions) {
  if (rope_parameters(config)["rope_type"] == "longrope")
    throw InputError("the RoPE scaling \"longrope\" is not supported in this family.", "Only Phi has it.");
  return read_phi_rope(config, head_width, max_positions);
}

Rope read_phi_rope(const Json& config, int64_t head_width, int64_t max_positions) {
  const Json parameters = rope_parameters(config);
  const auto turned =
      static_cast<int64_t>(static_cast<double>(head_width) * std::clamp(turned_share(config), 0.0, 2.0));
  if (turned == 0 || turned > head_width || turned % 2 != 0) {
    throw InputError(
        fmt::format("RoPE would turn {} of a head's {} channels, but turns them in pairs.", turned, head_width),
        "Correct \"head_dim\" or \"partial_rotary_factor\".");
  }
  const Tensor exponents_J = at::arange(0, turned, 2, at::kFloat) / turned;
  const Tensor periods_J = at::pow(field<double>(parameters, "rope_theta"), exponents_J);
  const Tensor frequencies_J = periods_J.reciprocal();
  const auto positions = static_cast<double>(max_positions);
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
  } else if (type == "longrope") {
    rope = long_rope(periods_J, parameters, context, positions);
  } else {
    throw InputError(fmt::format("the RoPE scaling {} is not supported.", in_quotes(type)),
                     "Burnish has \"default\", \"linear\", \"llama3\", \"yarn\" and \"longrope\".");
  }
  if (!rope.frequencies_J.isfinite().all().item<bool>()) {
    throw InputError("the RoPE settings give no finite frequencies.",
                     "\"rope_theta\" and \"factor\" must be positive.");
  }
  rope.original_context = static_cast<int64_t>(std::clamp(context, 1.0, 1e9));
  return rope;
}

Rope read_proportional_rope(const Json& config, int64_t head_width, int64_t max_positions) {
  const Json parameters = rope_parameters(config);
  if (parameters["rope_type"] != "proportional") return read_rope(config, head_width, max_positions);
  const Json whole = {
      {"rope_type", "linear"}, {"rope_theta", parameters["rope_theta"]}, {"factor", field(parameters, "factor", 1.0)}};
  Rope rope = read_rope({{"rope_parameters", whole}}, head_width, max_positions);
  const double turning = std::clamp(turned_share(config), 0.0, 1.0) * static_cast<double>(head_width) / 2;
  rope.frequencies_J.slice(0, static_cast<int64_t>(turning)).zero_();
  return rope;
}

void read_rope_by_layer_type(DecoderConfig& config, double full_theta, double sliding_theta) {
  Json& json = config.json;
  const Json given = member(json, "rope_parameters");
  if (!given.is_null() && !has(given, "full_attention") && !has(given, "sliding_attention")) {
    throw InputError("\"rope_parameters\" has neither \"full_attention\" nor \"sliding_attention\".",
                     "This family has RoPE settings for each of those layer types.");
  }
  Json full = {{"rope_parameters", member(given, "full_attention")},
               {"rope_theta", field(json, "rope_theta", full_theta)}};
  full["rope_parameters"] = rope_parameters(full);
  if (const Json& scaling = member(json, "rope_scaling"); scaling.is_object() && !scaling.empty()) {
    full["rope_parameters"].erase("rope_type");
    full["rope_parameters"].update(scaling);
  }
  const Json sliding = {{"rope_parameters", member(given, "sliding_attention")}, {"rope_theta", sliding_theta}};

  const int64_t head_width = config.layers[0].attention().head_width;
  const Rope full_rope = read_rope(full, head_width, config.max_positions);
  const Rope sliding_rope = read_rope(sliding, head_width, config.max_positions);
  for (LayerConfig& layer : config.layers)
    layer.attention().rope = layer.attention().visibility.window == Visibility().window ? full_rope : sliding_rope;

  write_both_rope_forms(full);
  json.update(full);
  json["rope_parameters"] = {{"full_attention", full["rope_parameters"]},
                             {"sliding_attention", rope_parameters(sliding)}};
}

void write_both_rope_forms(Json& config) {
  if (has(member(config, "rope_parameters"), "sliding_attention")) return;
  Json parameters = rope_parameters(config);
  Json scaling = parameters;
  scaling.erase("rope_theta");
  if (turned_share(config) != 1) config["partial_rotary_factor"] = turned_share(config);
  if (parameters["rope_type"] == "longrope") {
    // Version 4 takes the type and the two lists here, and nothing else.
    for (const char* key : {"rope_type", "partial_rotary_factor", context_key}) scaling.erase(key);
    scaling["type"] = "longrope";
    const Json theta = parameters["rope_theta"];
    parameters = scaling;
    parameters.update({{"rope_type", "longrope"},
                       {"rope_theta", theta},
                       {context_key, config[context_key]},
                       {"partial_rotary_factor", turned_share(config)}});
  }
  config["rope_theta"] = parameters["rope_theta"];
  config["rope_scaling"] = parameters["rope_type"] == "default" ? Json() : scaling;
  config["rope_parameters"] = parameters;
}

}  // namespace burnish
