#include "compat/factory/registry.h"

#include <fmt/format.h>

#include "core/strings.h"
#include "data/forms/factory_schema.h"
#include "io/formats/json_keys.h"

namespace burnish::compat {
namespace {

void find_rows(const Json& set, const FactoryRegistry& registry, Json& entry) {
  if (has(set, "hf_hub_url")) {
    entry["path"] = field<std::string>(set, "hf_hub_url");
    for (const auto& [theirs, ours] : {std::pair{"subset", "name"}, std::pair{"folder", "data_dir"}}) {
      if (has(set, theirs)) entry[ours] = field<std::string>(set, theirs);
    }
    entry["split"] = field<std::string>(set, "split", registry.split);
    return;
  }
  for (const char* key : {"ms_hub_url", "om_hub_url", "script_url", "cloud_file_name"}) {
    if (!has(set, key)) continue;
    throw InputError(fmt::format("it has {}, but Burnish reads only files and Hugging Face's hub.", key),
                     "Save its rows as a file, and name that in file_name.");
  }
  const Path path = Path(registry.folder) / field<std::string>(set, "file_name");
  std::error_code ignored;
  if (!exists(path, ignored))
    throw InputError(fmt::format("its file {} is missing.", path.string()), "Check file_name and dataset_dir.");
  entry["path"] = is_directory(path, ignored) ? path / "*" : path;
  const auto split = field<std::string>(set, "split", registry.split);
  if (split.starts_with("train[")) {
    entry["split"] = split;
  } else if (split != "train") {
    throw InputError(fmt::format("split is {}, but a file has no splits.", in_quotes(split)), "Remove that key.");
  }
}

Json columns_for(const Json& set, const std::string& stage) {
  Json columns = has(set, "columns") ? set["columns"] : Json::object();
  for (const char* medium : {"images", "videos", "audios"}) {
    if (has(columns, medium))
      throw InputError(fmt::format("it has {}, but only text can be trained on.", medium), "Name another set.");
  }
  const bool wants_pairs = stage == "rm" || stage == "dpo";
  if (field(set, "ranking", false) != wants_pairs || has(columns, "chosen") != wants_pairs) {
    throw InputError(fmt::format("it has {}pairs, and so is not for the stage {}.", wants_pairs ? "no " : "", stage),
                     R"(Only rm and dpo take pairs, which need "ranking": true and the columns chosen and rejected.)");
  }
  if (has(columns, "kto_tag") != (stage == "kto") && stage != "ppo" && stage != "pt") {
    throw InputError(
        fmt::format("it has {} column kto_tag, and so is not for the stage {}.", stage == "kto" ? "no" : "the", stage),
        "Name another set, or change its columns.");
  }
  return columns;
}

Json entry_for(const Json& set, const FactoryRegistry& registry) {
  refuse_other_keys(
      set,
      {"file_name", "file_sha1", "hf_hub_url", "ms_hub_url", "om_hub_url", "script_url", "cloud_file_name",
       "formatting", "ranking", "subset", "split", "folder", "num_samples", "columns", "tags"},
      "a set");
  Json entry = Json::object();
  find_rows(set, registry, entry);
  entry["formatting"] = field<std::string>(set, "formatting", "alpaca");
  entry["columns"] = columns_for(set, registry.stage);
  for (const char* key : {"tags", "num_samples"}) {
    if (has(set, key)) entry[key] = set[key];
  }
  if (registry.stage == "pt" || registry.stage == "ppo") entry["take"] = registry.stage == "pt" ? "text" : "prompt";
  // Here a fault can still be named by its place in the file.
  static_cast<void>(FactorySchema(entry));
  return entry;
}

}  // namespace

std::vector<std::string> FactoryRegistry::entries(const std::vector<std::string>& names) const {
  const Path path = Path(folder) / "dataset_info.json";
  const bool is_online = folder == "ONLINE";
  if (std::error_code ignored; !is_online && !exists(path, ignored)) {
    throw InputError(
        fmt::format("there is no {}, which is to list {}.", path.string(), in_quotes(names.at(0))),
        "Set dataset_dir to the folder that has it, or name a file with dataset_name in place of dataset.");
  }
  const Json sets = is_online ? Json::object() : read_json_object(path);
  std::vector<std::string> found;
  for (const std::string& name : names) {
    if (!is_online && !sets.contains(name)) {
      std::vector<std::string> listed;
      for (const auto& [known, set] : sets.items()) listed.push_back(known);
      const auto guess = nearest(name, listed);
      throw InputError(fmt::format("{}: lists no set {}.", path.string(), in_quotes(name)),
                       guess ? fmt::format("Did you mean {}?", *guess) : "Add it there, or check dataset_dir.");
    }
    try {
      found.push_back(to_line(entry_for(is_online ? Json{{"hf_hub_url", name}} : sets[name], *this)));
    } catch (const InputError& error) {
      throw error.at(fmt::format("{}: {}", is_online ? "dataset" : path.string(), in_quotes(name)));
    }
  }
  return found;
}

}  // namespace burnish::compat
