#include "train/model_options.h"

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"
#include "io/formats/json.h"
#include "io/formats/tensor_files.h"
#include "text/tokenizer_config.h"
#include "train/output/model_record.h"

namespace burnish {
namespace {

bool holds_adapter(const Path& folder) { return std::filesystem::exists(folder / adapter_config_name); }

void check_base(const ModelFiles& files) {
  const std::optional<ModelRecord> record = ModelRecord::of(files);
  if (!record || record->base_fingerprint.empty() || !TensorFiles::exist(files.base, model_stem)) return;
  if (record->base_fingerprint == fingerprint_base(files.base)) return;
  throw InputError(fmt::format("the weights of {} are not those on which the adapter {} was trained.", files.base_name,
                               files.adapter->string()),
                   "Name its base with --model_name_or_path. If this is the same model in another precision, pass "
                   "--allow_other_base.");
}

/// An adapter has no config, so its record keeps the scaling that it was trained with.
Json rope_scaling_for(const ModelFiles& files, const std::string& given) {
  const std::optional<ModelRecord> record = files.adapter ? ModelRecord::of(files) : std::nullopt;
  Json recorded = record ? record->rope_scaling : Json();
  if (given.empty() || given == "none" || given == "null") return recorded;
  Json wanted = given.starts_with('{') ? parse_json(given, "rope_scaling") : Json(given);
  if (recorded.is_null()) return wanted;
  const auto kind_of = [](const Json& scaling) {
    return scaling.is_string() ? scaling : member(scaling, has(scaling, "rope_type") ? "rope_type" : "type");
  };
  if (kind_of(wanted) != kind_of(recorded)) {
    throw InputError(fmt::format("rope_scaling is {}, but the adapter was trained with {}.", describe(kind_of(wanted)),
                                 describe(kind_of(recorded))),
                     "Remove rope_scaling, or use that kind.");
  }
  // A job that needs a larger factor raises it later.
  return wanted.is_string() ? recorded : wanted;
}

}  // namespace

void ModelOptions::declare(OptionTable& table) {
  table.option("model_name_or_path", name, "A model's folder or hub name. An adapter brings its base model along.")
      .alias("model_name");
  table.option("model_revision", revision, "The branch, tag or commit of a model on the hub.");
  table.option("adapter_name_or_path", adapter,
               "A PEFT adapter on that model. In training, its own rank, targets and dropout hold.");
  declare_common(table);
}

void ModelOptions::declare_common(OptionTable& table) {
  table.option("tokenizer_name_or_path", tokenizer, "Take the tokenizer from here, and not from the model.")
      .alias("tokenizer_name");
  table.option("allow_other_base", allows_other_base, "Put an adapter on other weights than those it was trained on.");
  table.option("rope_scaling", rope_scaling,
               "Stretch RoPE to longer rows: linear, yarn or llama3, with the factor that max_length needs, or a "
               "config's \"rope_scaling\" as JSON.");
  table.option("cache_dir", cache_dir, "Where models and data sets from the hub are kept, in place of HF_HUB_CACHE.");
  table.secret("hf_hub_token", token, "The hub's access token, in place of HF_TOKEN. It is never saved.");
}

ModelFiles find_model(const ModelOptions& options, bool with_weights, const DownloadProgress& progress) {
  if (options.name.empty() && options.adapter.empty()) {
    throw InputError("no model is named.", "Pass --model_name_or_path with a folder or a hub name.");
  }
  if (!options.cache_dir.empty() || !options.token.empty()) override_hub_settings(options.cache_dir, options.token);
  ModelFiles files{.needs_weights = with_weights};
  const auto take_base = [&](const std::string& name, const std::string& revision) {
    files.base = model_folder({name, revision, with_weights, progress});
    const bool is_local = std::filesystem::is_directory(name);
    files.base_name = is_local ? std::filesystem::canonical(name).string() : name;
    files.base_revision = is_local || revision == "main" ? std::nullopt : std::optional(revision);
  };

  if (!options.adapter.empty()) {
    files.adapter = model_folder({options.adapter, "main", with_weights, progress});
    if (!holds_adapter(*files.adapter)) {
      throw InputError(fmt::format("{}: has no {}.", files.adapter->string(), adapter_config_name),
                       "adapter_name_or_path takes a folder that PEFT or Burnish saved.");
    }
  }
  if (!options.name.empty()) take_base(options.name, options.revision);
  const bool model_is_adapter = !options.name.empty() && holds_adapter(files.base);
  if (model_is_adapter && files.adapter && !equivalent(files.base, *files.adapter)) {
    throw InputError(fmt::format("{} is an adapter, and adapter_name_or_path names another.", in_quotes(options.name)),
                     "Fold the first into its base with `burnish merge`.");
  }
  if (model_is_adapter) files.adapter = files.base;

  // As in transformers, an adapter beside a whole model goes on that model.
  if (options.name.empty() || (model_is_adapter && !std::filesystem::exists(files.base / "config.json"))) {
    const Path path = *files.adapter / adapter_config_name;
    const Json config = read_json_object(path);
    try {
      take_base(field<std::string>(config, "base_model_name_or_path"),
                options.name.empty() && options.revision != "main" ? options.revision
                                                                   : field<std::string>(config, "revision", "main"));
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}: its base model cannot be had: {}", path.string(), error.problem()),
                       "Name the base with --model_name_or_path, and the adapter with --adapter_name_or_path.");
    }
  }

  if (files.adapter && with_weights && !options.allows_other_base) check_base(files);
  files.has_foreign_value_head =
      TensorFiles::exist(files.adapter.value_or(files.base), value_head_stem) && !ModelRecord::of(files);
  files.rope_scaling = rope_scaling_for(files, options.rope_scaling);
  if (!options.tokenizer.empty()) {
    files.tokenizer = model_folder({options.tokenizer, "main", false, progress});
  } else {
    files.tokenizer = files.adapter && holds_tokenizer(*files.adapter) ? *files.adapter : files.base;
  }
  return files;
}

}  // namespace burnish
