#include "model/loading/builder.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "core/error.h"

namespace burnish {

namespace {

void refuse_whole_experts(bool are_named, const std::string& module) {
  if (!are_named) return;
  throw InputError(fmt::format("the modules to save include {}, but an adapter cannot hold whole experts.", module),
                   "Name the experts as target modules instead, or train all weights.");
}

}  // namespace

using Start = Parameter::Start;

Weight ModelBuilder::declare(Start start, std::string source, WeightSpec spec) {
  Weight& weight = by_name_[spec.name];
  if (!weight) {
    weight = Weight(std::move(spec));
    model_.parameters.push_back({weight, start, std::move(source)});
  }
  if (std::ranges::find(pending_, weight) == pending_.end()) pending_.push_back(weight);
  return weight;
}

bool ModelBuilder::trains_whole(const std::string& module) const {
  return tuning_.lora && tuning_.lora->trains_whole(module);
}

std::optional<LoraShape> ModelBuilder::parameter_shape(const std::string& parameter) const {
  return tuning_.lora ? tuning_.lora->shape_for_parameter(parameter) : std::nullopt;
}

Weight ModelBuilder::base_weight(const std::string& module, const char* part, std::vector<int64_t> shape,
                                 const std::string& source_module, WeightUse use, WeightRole role) {
  // As in PEFT, a module to save is a copy with a name of its own, so it is no longer tied to anything.
  const bool is_copy = trains_whole(module);
  const std::string source = source_module + part;
  const bool is_frozen = tuning_.lora ? !is_copy : tuning_.is_frozen && tuning_.is_frozen(source);
  // A weight of one dimension is a norm's.
  const std::string_view ending = part;
  const bool decays = ending == ".weight" ? shape.size() > 1 : !ending.ends_with("bias");
  const auto& held = tuning_.held_tables;
  const auto table = held.find(held.contains(source_module) ? source_module : module);
  Weight weight = declare(Start::checkpoint, source,
                          {.name = is_copy               ? LoraConfig::tensor_prefix + module + part
                                   : table != held.end() ? table->second
                                                         : source,
                           .shape = std::move(shape),
                           .trained = tuning_.trains && !is_frozen,
                           .use = is_copy ? WeightUse::other : use,
                           .decays = decays,
                           .role = role});
  modules_.push_back(module);
  model_.tensors.push_back({.name = module + part, .weight = weight});
  return weight;
}

/// Follows `base_weight` for the module's matrix.
std::optional<Adapter> ModelBuilder::adapt(const std::string& module, LinearShape shape, bool is_embedding) {
  adaptable_.push_back(module);
  const auto lora = tuning_.lora ? tuning_.lora->shape_for(module) : std::nullopt;
  if (!lora) return std::nullopt;
  model_.tensors.back().transposed = shape.transposed;
  return model_.tensors.back().adapter = new_adapter(module, shape, *lora, is_embedding);
}

Adapter ModelBuilder::new_adapter(const std::string& module, LinearShape shape, const LoraShape& lora,
                                  bool is_embedding) {
  const auto matrix = [&](const char* part, int64_t rows, int64_t columns, Start start) {
    WeightSpec spec{LoraConfig::tensor_prefix + module + part, {rows, columns}, tuning_.trains};
    if (spec.name.ends_with(".lora_B.weight")) spec.role = WeightRole::adapter_up;
    if (is_embedding) spec.role = WeightRole::adapter_of_embedding;
    if (tuning_.lora->pissa_rounds()) return declare(Start::principal, module + ".weight", std::move(spec));
    return declare(start, "", std::move(spec));
  };
  Adapter adapter{.scale = lora.scale};
  if (is_embedding) {
    adapter.down = matrix(".lora_embedding_A", lora.rank, shape.inputs, Start::zeros);
    adapter.up = matrix(".lora_embedding_B", shape.outputs, lora.rank, Start::normal);
  } else {
    const bool is_gaussian = tuning_.lora->starts_gaussian();
    adapter.down = matrix(".lora_A.weight", lora.rank, shape.inputs, is_gaussian ? Start::normal : Start::uniform);
    if (is_gaussian) model_.parameters.back().deviation = 1 / static_cast<double>(lora.rank);
    adapter.up = matrix(".lora_B.weight", shape.outputs, lora.rank, Start::zeros);
    adapter.dropout = dropout(module + ".lora", lora.dropout);
  }
  if (tuning_.lora->is_decomposed()) {
    // In 16 bits, a length would move in steps of a hundred updates.
    adapter.magnitude = declare(Start::row_norms, module + ".weight",
                                {.name = LoraConfig::tensor_prefix + module + ".lora_magnitude_vector",
                                 .shape = {shape.outputs},
                                 .trained = tuning_.trains,
                                 .decays = true,
                                 .is_exact = true});
  }
  return adapter;
}

/// Follows `adapt`.
std::optional<Adapter> ModelBuilder::adapter_beneath(const std::string& module, LinearShape shape) {
  if (!tuning_.joins_adapters()) return std::nullopt;
  const auto lora = (tuning_.beneath ? tuning_.beneath : tuning_.lora)->shape_for(module);
  if (!lora) return std::nullopt;
  const auto matrix = [&](const char* part, int64_t rows, int64_t columns) {
    WeightSpec spec{fmt::format("beneath.{}{}", module, part), {rows, columns}};
    return tuning_.beneath ? declare(Start::earlier_adapter, LoraConfig::tensor_prefix + module + part, std::move(spec))
                           : declare(Start::principal, module + ".weight", std::move(spec));
  };
  model_.tensors.back().transposed = shape.transposed;
  return model_.tensors.back().beneath = Adapter{.down = matrix(".lora_A.weight", lora->rank, shape.inputs),
                                                 .up = matrix(".lora_B.weight", shape.outputs, lora->rank),
                                                 .scale = tuning_.beneath ? lora->scale : -lora->scale};
}

void ModelBuilder::check_table(const std::string& module) const {
  const auto adapts = [&](const std::optional<LoraConfig>& lora) { return lora && lora->shape_for(module); };
  if ((!adapts(tuning_.lora) && !adapts(tuning_.beneath)) || tuning_.lora->variant() == nullptr) return;
  throw InputError(fmt::format("{} does not go with an adapter on {}.", tuning_.lora->variant(), module),
                   "Take that module out of lora_target_modules, or merge the adapter that has it and use the result.");
}

Linear ModelBuilder::linear(const std::string& module, LinearShape shape) {
  pending_work_ += shape.inputs * shape.outputs;
  const WeightUse use = shape.transposed ? WeightUse::transposed_linear : WeightUse::linear;
  return model_.linears.emplace_back(linear_from(module, shape, module, use));
}

Linear ModelBuilder::head(const std::string& module, LinearShape shape, const std::string& source) {
  check_table(module);
  pending_work_ += shape.inputs * shape.outputs;
  return linear_from(module, shape, source, WeightUse::other, WeightRole::table);
}

Linear ModelBuilder::scalar_head(const std::string& module, int64_t width, std::optional<double> new_deviation) {
  pending_work_ += width;
  Linear result{.weight = base_weight(module, ".weight", {1, width}, module, WeightUse::other, WeightRole::table)};
  if (new_deviation) model_.parameters.back() = {result.weight, Start::normal, "", *new_deviation};
  return result;
}

Linear ModelBuilder::value_head(int64_t width) {
  const std::string module = value_head_module;
  return {.weight = declare(
              Start::zeros, "",
              {.name = module + ".weight", .shape = {1, width}, .trained = tuning_.trains, .role = WeightRole::table}),
          .bias = declare(Start::zeros, "", {module + ".bias", {1}, tuning_.trains})};
}

Linear ModelBuilder::linear_from(const std::string& module, LinearShape shape, const std::string& source, WeightUse use,
                                 WeightRole role) {
  const auto [inputs, outputs, bias, transposed] = shape;
  Linear result{.transposed = transposed};
  result.weight = base_weight(
      module, ".weight", transposed ? std::vector{inputs, outputs} : std::vector{outputs, inputs}, source, use, role);
  result.adapter = adapt(module, shape, false);
  result.beneath = adapter_beneath(module, shape);
  if (bias) result.bias = base_weight(module, ".bias", {outputs}, module);
  return result;
}

Linear ModelBuilder::router(const ExpertNames& names, LinearShape shape) {
  const std::string parameter = names.fused_router() + ".weight";
  adaptable_parameters_.push_back(parameter);
  pending_work_ += shape.inputs * shape.outputs;
  const auto lora = parameter_shape(parameter);
  const bool is_copy = trains_whole(names.fused_router());
  if (!lora && !is_copy && names.had_modules())
    return linear_from(names.router(), shape, names.router(), WeightUse::other);

  // An adapter has these under transformers 5's name, and a merged model under the one that every version loads.
  Linear result{.weight = base_weight(names.fused_router(), ".weight", {shape.outputs, shape.inputs}, names.router())};
  if (lora) result.adapter = new_adapter(names.fused_router(), shape, *lora, false);
  model_.tensors.back() = {.name = names.router() + ".weight", .weight = result.weight, .adapter = result.adapter};
  if (shape.bias) result.bias = base_weight(names.router(), ".bias", {shape.outputs}, names.router());
  return result;
}

Experts ModelBuilder::experts(const ExpertNames& names) {
  for (const ExpertPart part : expert_parts) {
    const FusedPlace place = names.fused_place(part);
    pending_work_ += names.choices() * place.outputs * place.shape[2];
    adaptable_parameters_.push_back(names.fused_parameter(part));
  }
  Experts experts;
  if (names.storage() == MixtureConfig::Storage::modules) {
    experts.gate_up = stack_of_modules(names, {ExpertPart::gate, ExpertPart::up}, experts);
    experts.down = stack_of_modules(names, {ExpertPart::down}, experts);
  } else {
    experts = {stack(names, ExpertPart::gate), stack(names, ExpertPart::down)};
  }
  for (const Linear& linear : {experts.gate_up, experts.down}) {
    model_.linears.push_back(linear);
    linear.weight.divide_among(names.experts());
    if (linear.bias) linear.bias.divide_among(names.experts());
    if (!linear.adapter) continue;
    linear.adapter->down.divide_among(names.experts());
    linear.adapter->up.divide_among(names.experts(), /*are_last=*/true);
  }
  model_.experts = names.experts();
  return experts;
}

std::optional<Adapter> ModelBuilder::adapt_experts(const ExpertNames& names, ExpertPart part) {
  auto lora = parameter_shape(names.fused_parameter(part));
  if (!lora) return std::nullopt;
  // PEFT wraps the experts once for each parameter, the gates and ups innermost.
  const bool is_inner = part != ExpertPart::down && parameter_shape(names.fused_parameter(ExpertPart::down));
  lora->rank *= names.experts();
  const std::vector<int64_t> shape = names.fused_place(part).shape;
  return new_adapter(names.fused_experts() + (is_inner ? ".base_layer" : ""), {.inputs = shape[2], .outputs = shape[1]},
                     *lora, false);
}

Linear ModelBuilder::stack(const ExpertNames& names, ExpertPart part) {
  const std::string module = names.fused_experts();
  const std::string ending = names.fused_parameter(part).substr(module.size());
  refuse_whole_experts(trains_whole(names.fused_parameter(part)), module);
  std::vector<int64_t> shape = names.fused_place(part).shape;
  const std::vector bias_shape = {shape[0], shape[1]};
  Linear result{.transposed = names.storage() == MixtureConfig::Storage::interleaved_stacks};
  if (result.transposed) std::swap(shape[1], shape[2]);
  result.weight = base_weight(module, ending.c_str(), shape, module,
                              result.transposed ? WeightUse::transposed_linear : WeightUse::linear);
  model_.tensors.back().transposed = result.transposed;
  model_.tensors.back().adapter = result.adapter = adapt_experts(names, part);
  if (result.transposed) result.bias = base_weight(module, (ending + "_bias").c_str(), bias_shape, module);
  return result;
}

Linear ModelBuilder::stack_of_modules(const ExpertNames& names, const std::vector<ExpertPart>& parts,
                                      Experts& experts) {
  const auto is_trained = [&](const std::string& module) {
    return tuning_.trains && !tuning_.lora && !(tuning_.is_frozen && tuning_.is_frozen(module + ".weight"));
  };
  WeightSpec spec{.name = names.fused_parameter(parts[0]),
                  .shape = names.fused_place(parts[0]).shape,
                  .trained = is_trained(names.module(0, parts[0])),
                  .use = WeightUse::linear};
  const std::optional<Adapter> fused = adapt_experts(names, parts[0]);
  for (int64_t i = 0; i < names.experts(); ++i) {
    for (const ExpertPart part : parts) {
      const std::string module = names.module(i, part);
      refuse_whole_experts(trains_whole(module) || trains_whole(names.fused_experts()), module);
      if (is_trained(module) != spec.trained) {
        throw InputError(fmt::format("freeze_trainable_modules trains only one of {} and {}, but they are one weight.",
                                     names.module(0, parts[0]), module),
                         "Train the gates and ups of all of a layer's experts, or of none.");
      }
      const FusedPlace place = names.fused_place(part);
      spec.members.push_back(module + ".weight");
      modules_.push_back(module);
      const Weight member({spec.members.back(), {place.outputs, place.shape[2]}, spec.trained, WeightUse::linear});
      model_.tensors.push_back({spec.members.back(), member, fused});
      if (fused) {
        model_.tensors.back().adapter->slice = {i, names.experts(), place.first_output, place.outputs};
      } else if (auto own =
                     names.had_modules() ? adapt(module, {place.shape[2], place.outputs}, false) : std::nullopt) {
        experts.own_adapters.resize(names.experts());
        experts.own_adapters[i][static_cast<size_t>(part)] = std::move(own);
      }
    }
  }
  const std::string name = spec.name;
  return {.weight = declare(Start::checkpoint, name, std::move(spec)), .adapter = fused};
}

Embedding ModelBuilder::embedding(const std::string& module, int64_t rows, int64_t width) {
  check_table(module);
  return {.table = base_weight(module, ".weight", {rows, width}, module, WeightUse::other, WeightRole::table),
          .adapter = adapt(module, {.inputs = rows, .outputs = width, .transposed = true}, true)};
}

/// Follows `base_weight` for the module's table.
TokenRows ModelBuilder::token_rows(const std::string& module, const std::vector<int64_t>& tokens, int64_t width,
                                   const std::string& source) {
  if (tokens.empty()) return {};
  const std::string name = LoraConfig::tensor_prefix + module + ".token_adapter.trainable_tokens_delta";
  const bool is_new = !by_name_.contains(name);
  const Weight rows = declare(
      Start::checkpoint, source + ".weight",
      {.name = name, .shape = {std::ssize(tokens), width}, .trained = tuning_.trains, .role = WeightRole::table});
  if (is_new) model_.parameters.back().rows = tokens;
  return model_.tensors.back().token_rows = {rows, tokens};
}

Embedding ModelBuilder::token_embedding(const std::string& module, int64_t rows, int64_t width) {
  Embedding result = embedding(module, rows, width);
  if (tuning_.lora) result.token_rows = token_rows(module, tuning_.lora->tokens_of(module, true), width, module);
  return result;
}

TokenRows ModelBuilder::head_rows(const std::string& module, int64_t width, const std::string& source) {
  if (!tuning_.lora || trains_whole(module)) return {};
  const std::vector<int64_t> own = tuning_.lora->tokens_of(module, false);
  // As in PEFT, a tied head shares the embedding's rows, unless it names other tokens.
  const std::vector<int64_t> tied = source == module ? std::vector<int64_t>() : tuning_.lora->tokens_of(source, true);
  return !tied.empty() && (own.empty() || own == tied) ? token_rows(source, tied, width, source)
                                                       : token_rows(module, own, width, source);
}

Norm ModelBuilder::norm(const std::string& module, int64_t width, NormSettings settings) {
  return {.gain = base_weight(module, ".weight", {width}, module),
          .bias = settings.centred ? base_weight(module, ".bias", {width}, module) : Weight(),
          .settings = settings};
}

Weight ModelBuilder::parameter(const std::string& module, const std::string& name, std::vector<int64_t> shape) {
  return base_weight(module, ("." + name).c_str(), std::move(shape), module);
}

Weight ModelBuilder::buffer(const std::string& name, std::vector<int64_t> shape) {
  // PEFT's copy of a module to save has the buffers too.
  const std::string saved = trains_whole(name) ? LoraConfig::tensor_prefix + name : name;
  Weight weight = declare(Start::checkpoint, name, {.name = saved, .shape = std::move(shape), .is_exact = true});
  model_.tensors.push_back({.name = name, .weight = weight});
  return weight;
}

ShortConvolution ModelBuilder::convolution(const std::string& module, int64_t channels, int64_t taps, bool bias) {
  return {parameter(module, "weight", {channels, 1, taps}), bias ? parameter(module, "bias", {channels}) : Weight()};
}

Dropout ModelBuilder::dropout(const std::string& place, double rate) {
  model_.drops = model_.drops || (tuning_.dropout && rate > 0);
  return Dropout::at(place, tuning_.dropout ? rate : 0);
}

Dropout ModelBuilder::embedding_noise(const std::string& place) {
  model_.drops = model_.drops || tuning_.embedding_noise > 0;
  return Dropout::at(place + ".noise", tuning_.embedding_noise);
}

void ModelBuilder::add(std::unique_ptr<Block> block) {
  block->weights = std::exchange(pending_, {});
  block->work = std::exchange(pending_work_, 0);
  model_.blocks.push_back(std::move(block));
}

Model ModelBuilder::finish() && {
  if (tuning_.check_names) tuning_.lora->check_names(adaptable_, modules_, !adaptable_parameters_.empty());
  if (tuning_.lora) tuning_.lora->check_parameters(adaptable_parameters_);
  return std::move(model_);
}

}  // namespace burnish
