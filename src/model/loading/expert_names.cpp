#include "model/loading/expert_names.h"

#include <utility>

#include <fmt/format.h>

namespace burnish {
namespace {

/// Version 5 has one word for it in every family.
constexpr const char* fused_mixture = "mlp";

}  // namespace

ExpertNames::ExpertNames(const DecoderConfig& config, int64_t layer)
    : mixture_(std::get<MixtureConfig>(config.layers[layer].feed_forward)),
      width_(config.width),
      block_(fmt::format("{}.{}.", config.names.layers, layer)),
      fused_block_(block_) {
  if (mixture_.module.empty()) return;
  block_ += mixture_.module + ".";
  fused_block_ += fmt::format("{}.", fused_mixture);
}

std::string ExpertNames::module(int64_t expert, ExpertPart part) const {
  return fmt::format("{}experts.{}.{}", block_, expert, ending(part));
}

std::string ExpertNames::fused_parameter(ExpertPart part) const {
  return fused_experts() + (part == ExpertPart::down ? ".down_proj" : ".gate_up_proj");
}

std::vector<ExpertNames> expert_names(const DecoderConfig& config) {
  std::vector<ExpertNames> names;
  for (int64_t i = 0; i < std::ssize(config.layers); ++i) {
    if (config.layers[i].mixture() != nullptr) names.emplace_back(config, i);
  }
  return names;
}

std::string in_other_version(const DecoderConfig& config, std::string name) {
  const auto sparse = std::ranges::find_if(config.layers, &LayerConfig::mixture);
  if (sparse == config.layers.end() || sparse->mixture()->module.empty()) return name;
  const std::string old_word = fmt::format(".{}.", sparse->mixture()->module);
  const std::string new_word = fmt::format(".{}.", fused_mixture);
  for (const auto& [from, to] : {std::pair{old_word, new_word}, std::pair{new_word, old_word}}) {
    if (const size_t at = name.find(from); at != std::string::npos) return name.replace(at, from.size(), to);
  }
  return name;
}

FusedPlace ExpertNames::fused_place(ExpertPart part) const {
  const int64_t experts = mixture_.experts;
  const int64_t wide = mixture_.expert_width;
  if (part == ExpertPart::down) return {.shape = {experts, width_, wide}, .outputs = width_};
  return {.shape = {experts, 2 * wide, width_}, .first_output = part == ExpertPart::up ? wide : 0, .outputs = wide};
}

}  // namespace burnish
