#include "io/hub.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <optional>
#include <set>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"
#include "io/hub_cache.h"
#include "io/hub_client.h"
#include "io/json.h"

namespace burnish {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr auto vocabularies = std::to_array<std::string_view>({"tokenizer.json", "vocab.json", "tokenizer.model"});
constexpr auto companions = std::to_array<std::string_view>(
    {"merges.txt", "added_tokens.json", "special_tokens_map.json", "tokenizer_config.json", "chat_template.jinja",
     "chat_template.json", "generation_config.json"});
constexpr std::string_view model_config = "config.json";
constexpr std::string_view adapter_config = "adapter_config.json";
constexpr std::string_view model_weights = "model.safetensors";
constexpr std::string_view shard_index = "model.safetensors.index.json";
constexpr std::string_view adapter_weights = "adapter_model.safetensors";

/// "NAME" or "ORG/NAME", by the hub's rules.
bool is_hub_name(std::string_view name) {
  const auto is_part = [](std::string_view part) {
    return !part.empty() && part == url_encoded(part) && part.find('~') == std::string_view::npos &&
           part.find("--") == std::string_view::npos && !part.starts_with('.') && !part.ends_with('.');
  };
  const size_t slash = name.find('/');
  return slash == std::string_view::npos ? is_part(name)
                                         : is_part(name.substr(0, slash)) && is_part(name.substr(slash + 1));
}

/// Refuses a name that is no folder, unless it can stand for a repository.
void check_is_repository(const std::string& name, const HubCache& cache) {
  constexpr const char* remedy = "Give the folder that holds config.json, or a hub name such as ORG/NAME.";
  std::error_code ignored;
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

std::set<std::string> shards_of(const Path& index) {
  const Json json = read_json_object(index);
  std::set<std::string> shards;
  for (const Json& shard : json.value("weight_map", Json::object())) {
    const std::string name = shard.is_string() ? shard.get<std::string>() : "";
    if (!stays_inside(name) || !name.ends_with(".safetensors")) {
      throw InputError(fmt::format("{}: the shard {} is not a safetensors file inside the model's folder.",
                                   index.string(), describe(shard)),
                       "The repository is broken. Use another revision or model.");
    }
    shards.insert(name);
  }
  return shards;
}

/// The snapshot of the wanted revision, if it has what the request needs as far as can be told without the hub.
std::optional<Path> whole_snapshot(const ModelRequest& request, const HubCache& cache) {
  const auto commit = cache.commit_of(request.revision);
  if (!commit) return std::nullopt;
  const auto has = [&](std::string_view file) { return cache.has(*commit, file); };
  const auto is_absent = [&](std::string_view file) { return cache.is_absent(*commit, file); };
  const Path snapshot = cache.snapshot(*commit);

  bool whole = false;
  if (has(adapter_config)) {
    whole = !request.with_weights || has(adapter_weights);
  } else if (!request.with_weights) {
    whole =
        std::ranges::any_of(vocabularies, has) || (has(model_config) && std::ranges::all_of(vocabularies, is_absent));
  } else if (has(model_config)) {
    whole = has(model_weights) || (has(shard_index) && std::ranges::all_of(shards_of(snapshot / shard_index), has));
  }
  return whole ? std::optional(snapshot) : std::nullopt;
}

/// Brings the files of one commit into the cache.
class SnapshotDownload {
 public:
  SnapshotDownload(const ModelRequest& request, const HubSettings& settings, const HubCache& cache, Listing listing)
      : request_(request), cache_(cache), client_(settings, request.name), listing_(std::move(listing)) {}

  Path run() {
    check_has_model();
    for (const std::string_view file : companions) fetch_if_listed(file);
    for (const std::string& file : listing_.files) {
      if (file.starts_with("additional_chat_templates/") && file.ends_with(".jinja")) fetch(file);
    }
    // What `whole_snapshot` looks for comes after the rest, so that an interrupted download never passes for whole.
    for (const std::string_view file : vocabularies) fetch_if_listed(file);
    fetch_if_listed(model_config);
    fetch_if_listed(adapter_config);
    if (request_.with_weights) fetch_weights();
    cache_.record_revision(request_.revision, listing_.commit);
    return cache_.snapshot(listing_.commit);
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
    if (!request_.with_weights || lists(model_weights) || lists(shard_index) || lists(adapter_weights)) return;
    const bool pickled = std::ranges::any_of(listing_.files, [](const auto& file) { return file.ends_with(".bin"); });
    throw InputError(fmt::format("{} has no weights in safetensors{}.", request_.name,
                                 pickled ? ", only .bin files, which Burnish does not read" : ""),
                     "Load it with transformers and call save_pretrained, then name that folder.");
  }

  void fetch_weights() {
    if (!fetch_if_listed(model_weights) && fetch_if_listed(shard_index)) {
      for (const std::string& shard : shards_of(cache_.snapshot(listing_.commit) / shard_index)) {
        if (fetch_if_listed(shard)) continue;
        throw InputError(fmt::format("{} lacks the shard {}, which its index names.", request_.name, in_quotes(shard)),
                         "The repository is broken. Use another revision or model.");
      }
    }
    fetch_if_listed(adapter_weights);
  }

  bool fetch_if_listed(std::string_view file) {
    if (lists(file)) {
      fetch(std::string(file));
    } else {
      cache_.record_absent(listing_.commit, file);
    }
    return lists(file);
  }

  void fetch(const std::string& file) {
    if (cache_.has(listing_.commit, file)) return;
    const Blob blob = client_.blob_of(listing_.commit, file);
    const FileLock lock(cache_.lock_path(blob));
    // Another process may have fetched it while we waited, or another commit may share it.
    if (!cache_.has(listing_.commit, file) && !cache_.has(blob)) download(file, blob);
    cache_.link(listing_.commit, file, blob);
  }

  void download(const std::string& file, const Blob& blob) {
    PartialBlob partial(cache_.blob_path(blob), blob);
    std::chrono::steady_clock::time_point next_report;
    client_.download(listing_.commit, file, blob, partial, [&](int64_t done) {
      const auto now = std::chrono::steady_clock::now();
      if (!request_.progress || now < next_report || done == blob.size) return;
      next_report = now + 100ms;
      request_.progress(file, done, blob.size);
    });
    if (request_.progress) request_.progress(file, blob.size, blob.size);
  }

  const ModelRequest& request_;
  const HubCache& cache_;
  HubClient client_;
  Listing listing_;
};

/// One short try, for when the cache can answer instead.
std::optional<Listing> list_if_prompt(const ModelRequest& request, HubSettings settings) {
  settings.attempts = 1;
  settings.patience = settings.patience_when_cached;
  try {
    return HubClient(std::move(settings), request.name).list(request.revision);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

Path model_folder(const ModelRequest& request) {
  // A folder works whatever the hub's variables hold.
  if (std::error_code ignored; fs::is_directory(request.name, ignored)) return request.name;
  return model_folder(request, HubSettings::from_environment());
}

Path model_folder(const ModelRequest& request, const HubSettings& settings) {
  if (std::error_code ignored; fs::is_directory(request.name, ignored)) return request.name;
  const HubCache cache(settings.cache, request.name);
  check_is_repository(request.name, cache);
  if (!stays_inside(request.revision)) {
    throw InputError(fmt::format("{} is not a revision.", in_quotes(request.revision)),
                     "Name a branch, tag or commit.");
  }

  const std::optional<Path> cached = whole_snapshot(request, cache);
  if (settings.offline) {
    if (cached) return *cached;
    throw InputError(
        fmt::format("{} is not a folder, the cache in {} has no whole copy of it, and HF_HUB_OFFLINE is set.",
                    in_quotes(request.name), settings.cache.string()),
        "Run once with HF_HUB_OFFLINE unset to download it.");
  }
  std::optional<Listing> listing =
      cached ? list_if_prompt(request, settings) : HubClient(settings, request.name).list(request.revision);
  return listing ? SnapshotDownload(request, settings, cache, std::move(*listing)).run() : *cached;
}

}  // namespace burnish
