#pragma once

#include <array>
#include <string>
#include <vector>

#include "model/config.h"

namespace burnish {

/// One of an expert's three matrices, in the order of `MixtureConfig::expert`.
enum class ExpertPart { gate, up, down };

constexpr std::array expert_parts = {ExpertPart::gate, ExpertPart::up, ExpertPart::down};

/// Where one expert's matrix lies in its fused parameter.
struct FusedPlace {
  /// Of the whole parameter: experts, outputs and inputs.
  std::vector<int64_t> shape;
  /// Which of the expert's rows it has.
  int64_t first_output = 0;
  int64_t outputs = 0;
};

/// The names of one layer's router and experts, in both of transformers' layouts.
///
/// Version 4 has a module for each matrix. Most checkpoints have that layout and both versions load it, so Burnish
/// saves it. Version 5 fuses them into two parameters: the gates with the ups, experts by 2F by D, and the downs,
/// experts by D by F. Later families have only such stacks, and Burnish keeps and saves them whole.
class ExpertNames {
 public:
  ExpertNames(const DecoderConfig& config, int64_t layer);

  [[nodiscard]] std::string router() const { return block_ + mixture_.router_module; }
  [[nodiscard]] std::string module(int64_t expert, ExpertPart part) const;
  /// The last part of that name.
  [[nodiscard]] const std::string& ending(ExpertPart part) const {
    return mixture_.expert.at(static_cast<size_t>(part));
  }

  [[nodiscard]] std::string fused_router() const { return fused_block_ + mixture_.router_module; }
  /// The module that holds both parameters.
  [[nodiscard]] std::string fused_experts() const { return fused_block_ + "experts"; }
  [[nodiscard]] std::string fused_parameter(ExpertPart part) const;

  [[nodiscard]] int64_t experts() const { return mixture_.experts; }
  [[nodiscard]] bool had_modules() const { return mixture_.had_modules; }
  [[nodiscard]] MixtureConfig::Storage storage() const { return mixture_.storage; }
  [[nodiscard]] int64_t choices() const { return mixture_.router.choices; }
  [[nodiscard]] FusedPlace fused_place(ExpertPart part) const;

 private:
  MixtureConfig mixture_;
  int64_t width_;
  std::string block_;
  std::string fused_block_;
};

/// Of each layer that has experts.
std::vector<ExpertNames> expert_names(const DecoderConfig& config);

/// The name with version 4's word for a layer's mixture in place of version 5's, or the reverse.
std::string in_other_version(const DecoderConfig& config, std::string name);

}  // namespace burnish
