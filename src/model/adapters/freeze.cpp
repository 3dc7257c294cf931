#include "model/adapters/freeze.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/error.h"
#include "core/strings.h"
#include "model/adapters/lora_names.h"

namespace burnish {
namespace {

bool is_in(const std::string& weight, const std::string& module) {
  return module == "all" || lora_names::lies_in(weight, module);
}

/// The names that the model's layers have for their parts, or those of the modules outside the layers.
std::set<std::string> module_names(const Model& model, const std::string& layers, bool within) {
  std::set<std::string> names;
  for (const ModelTensor& tensor : model.tensors) {
    const std::string& name = tensor.weight.spec().name;
    if (name.starts_with(layers) != within) continue;
    const size_t end = within ? name.find('.', name.find('.', layers.size()) + 1) : name.rfind('.');
    const size_t begin = name.rfind('.', end - 1) + 1;
    names.insert(name.substr(begin, end - begin));
  }
  return names;
}

}  // namespace

void FreezeOptions::declare(OptionTable& table) {
  table.option("freeze_trainable_layers", layers,
               "Train only this many of the last layers, or if negative of the first, and freeze all else.");
  table.option("freeze_trainable_modules", modules, "The parts of those layers to train, such as mlp or self_attn.");
  table.option("freeze_extra_modules", extra_modules, "Modules outside the layers to train too, such as lm_head.");
}

std::function<bool(const std::string&)> FreezeOptions::rule(const DecoderConfig& config) const {
  if (config.encoder) {
    throw InputError("freeze_trainable_layers does not go with an encoder-decoder.",
                     "Train an adapter, or all weights.");
  }
  return [options = *this, names = config.names, depth = std::ssize(config.layers)](const std::string& weight) {
    const auto holds_it = [&](const std::string& module) { return is_in(weight, module); };
    if (!weight.starts_with(names.layers + "."))
      return !holds_it(names.score) && std::ranges::none_of(options.extra_modules, holds_it);
    const int64_t layer = std::stoll(weight.substr(names.layers.size() + 1));
    const bool is_chosen = *options.layers > 0 ? depth - layer <= *options.layers : *options.layers + layer < 0;
    return !is_chosen || std::ranges::none_of(options.modules, holds_it);
  };
}

void FreezeOptions::check(const Model& model, const DecoderConfig& config) const {
  const std::string prefix = config.names.layers + ".";
  for (const bool within : {true, false}) {
    for (const std::string& module : within ? modules : extra_modules) {
      const auto matches = [&](const ModelTensor& tensor) {
        const std::string& name = tensor.weight.spec().name;
        return name.starts_with(prefix) == within && is_in(name, module);
      };
      if (std::ranges::any_of(model.tensors, matches)) continue;
      throw InputError(fmt::format("{} has {}, which matches no module of this model.",
                                   within ? "freeze_trainable_modules" : "freeze_extra_modules", in_quotes(module)),
                       fmt::format("Choose from: {}.", fmt::join(module_names(model, prefix, within), ", ")));
    }
  }
  if (std::ranges::none_of(model.parameters, [](const Parameter& parameter) { return parameter.weight.trained(); })) {
    throw InputError("every weight is frozen.", "Raise freeze_trainable_layers, or name freeze_extra_modules.");
  }
}

}  // namespace burnish
