#include "model/loading/expert_names.h"

#include <utility>

#include <fmt/format.h>

namespace burnish {
namespace {

/// Version 5 has one word for it in every family.
constexpr const char* fused_mixture = "mlp";

}  // namespace

ExpertNames::ExpertNames(const DecoderConfig& config, int64_t layer)
    : block_(fmt::format("{}.{}.{}.", config.names.layers, layer, config.names.mixture)),
      fused_block_(fmt::format("{}.{}.{}.", config.names.layers, layer, fused_mixture)),
      endings_(config.names.expert),
      experts_(config.mixture.experts) {}

std::string ExpertNames::module(int64_t expert, ExpertPart part) const {
  return fmt::format("{}experts.{}.{}", block_, expert, ending(part));
}

std::string ExpertNames::fused_parameter(ExpertPart part) const {
  return fused_experts() + (part == ExpertPart::down ? ".down_proj" : ".gate_up_proj");
}

std::vector<ExpertNames> expert_names(const DecoderConfig& config) {
  std::vector<ExpertNames> names;
  for (int64_t i = 0; i < std::ssize(config.layers); ++i) {
    if (config.layers[i].sparse) names.emplace_back(config, i);
  }
  return names;
}

std::string in_other_version(const DecoderConfig& config, std::string name) {
  if (config.names.mixture.empty()) return name;
  const std::string old_word = fmt::format(".{}.", config.names.mixture);
  const std::string new_word = fmt::format(".{}.", fused_mixture);
  for (const auto& [from, to] : {std::pair{old_word, new_word}, std::pair{new_word, old_word}}) {
    if (const size_t at = name.find(from); at != std::string::npos) return name.replace(at, from.size(), to);
  }
  return name;
}

FusedPlace fused_place(const DecoderConfig& config, ExpertPart part) {
  const int64_t experts = config.mixture.experts;
  const int64_t wide = config.mixture.expert_width;
  if (part == ExpertPart::down) return {.shape = {experts, config.width, wide}, .outputs = config.width};
  return {
      .shape = {experts, 2 * wide, config.width}, .first_output = part == ExpertPart::up ? wide : 0, .outputs = wide};
}

}  // namespace burnish
