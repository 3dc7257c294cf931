#include "io/hub/hub.h"

#include <algorithm>
#include <array>
#include <optional>
#include <set>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"
#include "io/formats/tensor_files.h"
#include "io/hub/snapshot.h"

namespace burnish {
namespace {

namespace fs = std::filesystem;

constexpr auto vocabularies = std::to_array<std::string_view>({"tokenizer.json", "vocab.json", "tokenizer.model"});
constexpr auto companions = std::to_array<std::string_view>(
    {"merges.txt", "added_tokens.json", "special_tokens_map.json", "tokenizer_config.json", "chat_template.jinja",
     "chat_template.json", "generation_config.json"});
constexpr std::string_view model_config = "config.json";
constexpr std::string_view adapter_config = "adapter_config.json";

/// Refuses a name that is no folder, unless it can stand for a repository.
void check_is_repository(const std::string& name, const HubCache& cache) {
  constexpr const char* remedy = "Give the folder that holds config.json, or a hub name such as ORG/NAME.";
  std::error_code ignored;
  if (fs::is_regular_file(name, ignored) && name.ends_with(".gguf"))
    throw InputError(in_quotes(name) + " is a GGUF file, which Burnish writes but does not load.", remedy);
  if (fs::exists(name, ignored)) throw InputError(in_quotes(name) + " is a file, not a model's folder.", remedy);
  if (!is_hub_name(name)) throw InputError(fmt::format("there is no folder {}.", in_quotes(name)), remedy);

  // "runs/finl" beside a folder "runs" is a slip, and must not fetch a stranger's model of that name.
  const Path parent = Path(name).parent_path();
  if (fs::is_directory(parent, ignored) && !cache.exists()) {
    throw InputError(fmt::format("there is no folder {}.", in_quotes(name)),
                     fmt::format("Check the path. For a hub model of that name, run where there is no folder {}.",
                                 in_quotes(parent.string())));
  }
}

/// The files that `file` stands for: its shards if it is an index.
std::set<std::string> parts_of(const Path& snapshot, const std::string& file) {
  if (!file.ends_with(".json")) return {file};
  std::set<std::string> shards;
  for (const auto& [tensor, shard] : read_shard_index(snapshot / file)) shards.insert(shard);
  return shards;
}

/// The snapshot of the wanted revision, if it has what the request needs as far as can be told without the hub.
std::optional<Path> whole_snapshot(const ModelRequest& request, const HubCache& cache) {
  const auto commit = cache.commit_of(request.revision);
  if (!commit) return std::nullopt;
  const Listing listing = cache.listing_of(*commit).value_or(Listing());
  const auto has = [&](std::string_view file) {
    const auto listed = listing.files.find(file);
    const auto blob = listed == listing.files.end() ? std::nullopt : listed->second.blob();
    return blob ? cache.has(*commit, file, *blob) : cache.has(*commit, file);
  };
  const auto is_absent = [&](std::string_view file) { return cache.is_absent(*commit, file); };
  const Path snapshot = cache.snapshot(*commit);

  const auto has_weights = [&](const std::string& stem) {
    return std::ranges::any_of(tensor_file_names(stem), [&](const std::string& file) {
      return has(file) && std::ranges::all_of(parts_of(snapshot, file), has);
    });
  };
  bool whole = false;
  if (has(adapter_config)) {
    whole = !request.with_weights || has_weights("adapter_model");
  } else if (!request.with_weights) {
    whole =
        std::ranges::any_of(vocabularies, has) || (has(model_config) && std::ranges::all_of(vocabularies, is_absent));
  } else if (has(model_config)) {
    whole = has_weights("model");
  }
  return whole ? std::optional(snapshot) : std::nullopt;
}

/// Brings the files of one commit into the cache.
class SnapshotDownload {
 public:
  SnapshotDownload(const ModelRequest& request, const HubSettings& settings, Listing listing)
      : request_(request), snapshot_(settings, {request.name}, std::move(listing), request.progress) {}

  Path run() {
    check_has_model();
    for (const std::string_view file : companions) fetch_if_listed(file);
    for (const std::string_view file : processor_files) fetch_if_listed(file);
    for (const auto& [file, entry] : listing_.files) {
      if (file.starts_with("additional_chat_templates/") && file.ends_with(".jinja")) snapshot_.fetch(file);
    }
    // What `whole_snapshot` looks for comes after the rest, so that an interrupted download never passes for whole.
    for (const std::string_view file : vocabularies) fetch_if_listed(file);
    fetch_if_listed(model_config);
    fetch_if_listed(adapter_config);
    if (request_.with_weights) {
      for (const char* stem : {"value_head", "model", "adapter_model"}) fetch_weights(stem);
    }
    cache_.record_revision(request_.revision, listing_.commit);
    return snapshot_.folder();
  }

 private:
  [[nodiscard]] bool lists(std::string_view file) const { return listing_.files.contains(file); }

  void check_has_model() const {
    const auto is_listed = [this](std::string_view file) { return lists(file); };
    const bool has_config = lists(model_config) || lists(adapter_config);
    if (!has_config && (request_.with_weights || std::ranges::none_of(vocabularies, is_listed))) {
      throw InputError(fmt::format("{} has neither {} nor {}.", request_.name, model_config, adapter_config),
                       "Name a model in the transformers format, or a PEFT adapter; not a GGUF or ONNX export.");
    }
    const auto lists_weights = [&](const char* stem) {
      return std::ranges::any_of(tensor_file_names(stem), is_listed);
    };
    if (!request_.with_weights || lists_weights("model") || lists_weights("adapter_model")) return;
    throw InputError(fmt::format("{} has no weights in safetensors or in pytorch_model.bin.", request_.name),
                     "Load it with transformers and call save_pretrained, then name that folder.");
  }

  void fetch_weights(const std::string& stem) {
    for (const std::string& file : tensor_file_names(stem)) {
      if (!fetch_if_listed(file)) continue;
      for (const std::string& shard : parts_of(snapshot_.folder(), file)) {
        if (fetch_if_listed(shard)) continue;
        throw InputError(fmt::format("{} lacks the shard {}, which its index names.", request_.name, in_quotes(shard)),
                         "The repository is broken. Use another revision or model.");
      }
      return;
    }
  }

  bool fetch_if_listed(std::string_view file) {
    if (lists(file)) {
      snapshot_.fetch(std::string(file));
    } else {
      cache_.record_absent(listing_.commit, file);
    }
    return lists(file);
  }

  const ModelRequest& request_;
  HubSnapshot snapshot_;
  const HubCache& cache_ = snapshot_.cache();
  const Listing& listing_ = snapshot_.listing();
};

}  // namespace

Path model_folder(const ModelRequest& request) {
  // A folder works whatever the hub's variables hold.
  if (std::error_code ignored; fs::is_directory(request.name, ignored)) return request.name;
  return model_folder(request, HubSettings::from_environment());
}

Path model_folder(const ModelRequest& request, const HubSettings& settings) {
  if (std::error_code ignored; fs::is_directory(request.name, ignored)) return request.name;
  const HubCache cache(settings.cache, {request.name});
  check_is_repository(request.name, cache);
  check_revision(request.revision);

  const std::optional<Path> cached = whole_snapshot(request, cache);
  if (settings.offline) {
    if (cached) return *cached;
    throw InputError(
        fmt::format("{} is not a folder, the cache in {} has no whole copy of it, and HF_HUB_OFFLINE is set.",
                    in_quotes(request.name), settings.cache.string()),
        "Run once with HF_HUB_OFFLINE unset to download it.");
  }
  std::optional<Listing> listing = cached
                                       ? list_if_prompt(settings, {request.name}, request.revision)
                                       : HubClient(settings, {request.name}, request.progress).list(request.revision);
  return listing ? SnapshotDownload(request, settings, std::move(*listing)).run() : *cached;
}

}  // namespace burnish
