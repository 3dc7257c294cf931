#include "model/families/fields.h"

#include <fmt/format.h>

#include "core/error.h"

namespace burnish::families {
namespace {

int64_t bounded(std::string_view key, int64_t value, int64_t most) {
  if (value >= 1 && value <= most) return value;
  throw InputError(fmt::format("\"{}\" is {}, but must be from 1 to {}.", key, value, most), "Correct that key.");
}

}  // namespace

Json with_defaults(Json json, const Json& defaults) {
  for (const auto& [key, value] : defaults.items()) {
    if (!json.contains(key)) json[key] = value;
  }
  return json;
}

int64_t size_field(const Json& json, std::string_view key, std::optional<int64_t> fallback) {
  return bounded(key, fallback ? field(json, key, *fallback) : field<int64_t>(json, key), int64_t{1} << 26);
}

int64_t depth_field(const Json& json, std::string_view key) { return bounded(key, field<int64_t>(json, key), 4096); }

double rate_field(const Json& json, std::string_view key, double fallback) {
  const double rate = field(json, key, fallback);
  if (rate >= 0 && rate < 1) return rate;
  throw InputError(fmt::format("\"{}\" is {}, but must be at least 0 and below 1.", key, rate), "Correct that key.");
}

double positive_field(const Json& json, std::string_view key, double fallback) {
  if (!has(json, key)) return fallback;
  const auto value = field<double>(json, key);
  if (value > 0) return value;
  throw InputError(fmt::format("\"{}\" is {}, but must be above 0.", key, value), "Correct that key.");
}

Activation activation_field(const Json& json, std::string_view key, const char* fallback) {
  const auto name = field<std::string>(json, key, fallback);
  if (name == "silu" || name == "swish") return Activation::silu;
  if (name == "gelu") return Activation::gelu;
  if (name == "gelu_new" || name == "gelu_pytorch_tanh" || name == "gelu_fast") return Activation::gelu_tanh;
  refuse(json, key, "silu, gelu, gelu_new, gelu_fast and gelu_pytorch_tanh");
}

void require_silu(const Json& json) {
  const auto name = field<std::string>(json, "hidden_act", "silu");
  if (name != "silu" && name != "swish") refuse(json, "hidden_act", "\"silu\"");
}

int64_t taps_field(const Json& json, std::string_view key, int64_t fallback) {
  return bounded(key, field(json, key, fallback), convolution_reach + 1);
}

std::vector<bool> layers_of_type(const Json& json, const DecoderConfig& config, const std::string& type,
                                 const std::function<bool(int64_t)>& is_usual) {
  const Json& types = member(json, "layer_types");
  const auto is_known = [&](const Json& named) { return named == "full_attention" || named == type; };
  const bool is_sound =
      types.is_array() && types.size() == config.layers.size() && std::all_of(types.begin(), types.end(), is_known);
  if (!types.is_null() && !is_sound) refuse(json, "layer_types", "full_attention or " + type + " for each layer");
  std::vector<bool> found(config.layers.size());
  for (int64_t i = 0; i < std::ssize(found); ++i) found[i] = types.is_null() ? is_usual(i) : types[i] == type;
  return found;
}

void read_windows(const Json& json, DecoderConfig& config, const std::function<bool(int64_t)>& usually_slides) {
  const std::vector<bool> slides = layers_of_type(json, config, "sliding_attention", usually_slides);
  for (size_t i = 0; i < slides.size(); ++i) {
    if (slides[i]) config.layers[i].attention().visibility.window = size_field(json, "sliding_window");
  }
}

void require_multiple(std::string_view key, int64_t size, std::string_view unit_key, int64_t unit) {
  if (size % unit == 0) return;
  throw InputError(fmt::format("\"{}\" is {}, but must be a multiple of \"{}\", {}.", key, size, unit_key, unit),
                   "Correct those keys.");
}

Json with_expert_count(Json json, int64_t fallback) {
  const int64_t count = field(json, "num_experts", field(json, "num_local_experts", fallback));
  if (const int64_t other = field(json, "num_local_experts", count); other != count) {
    throw InputError(fmt::format("\"num_experts\" is {}, but \"num_local_experts\" is {}.", count, other),
                     "They mean the same, so remove the wrong one.");
  }
  json["num_experts"] = count;
  json["num_local_experts"] = count;
  return json;
}

MixtureConfig read_mixture(const Json& json, int64_t usual_choices) {
  const int64_t experts = bounded("num_local_experts", field<int64_t>(json, "num_local_experts"), 4096);
  return {.experts = experts,
          .router = {.choices =
                         bounded("num_experts_per_tok", field(json, "num_experts_per_tok", usual_choices), experts)}};
}

double read_balance_weight(const Json& json) {
  const double weight = field(json, "router_aux_loss_coef", 0.001);
  if (weight < 0) refuse(json, "router_aux_loss_coef", "weights from 0 up");
  return weight;
}

void refuse(const Json& json, std::string_view key, std::string_view supported) {
  throw InputError(fmt::format("\"{}\" is {}, which Burnish does not support.", key, to_line(json[key]).substr(0, 200)),
                   fmt::format("For this family it has {}.", supported));
}

}  // namespace burnish::families
