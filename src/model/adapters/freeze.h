#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/options.h"
#include "model/config.h"
#include "model/model.h"

namespace burnish {

/// Trains only some of a model's own weights.
struct FreezeOptions {
  std::optional<int64_t> layers;
  std::vector<std::string> modules = {"all"};
  std::vector<std::string> extra_modules;

  void declare(OptionTable& table);

  /// Says of a weight's name whether it stays as it is. Throws InputError for a model that has no one stack of layers.
  [[nodiscard]] std::function<bool(const std::string&)> rule(const DecoderConfig& config) const;
  /// Throws InputError when one of the modules matches nothing that the model trains.
  void check(const Model& model, const DecoderConfig& config) const;
};

}  // namespace burnish
