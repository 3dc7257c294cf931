#include "train/output/publishing.h"

#include <future>

#include <fmt/format.h>
#include <fnmatch.h>

#include "core/strings.h"
#include "report/metrics_log.h"
#include "report/model_card.h"
#include "train/agreement.h"
#include "train/output/own_files.h"
#include "train/reference/reference_files.h"

namespace burnish {
namespace {

/// The record of a reference has local paths, and only training needs it or a value model.
bool is_of_model(const Path& name) {
  return is_model_file(name) && name.parent_path() != value_model_folder && name != reference_record_name;
}

bool holds_weights(const Path& name) {
  return name.extension() == ".gguf" || (is_of_model(name) && name.extension() == ".safetensors");
}

bool goes_with_model(const Path& name) {
  if (is_of_model(name)) return true;
  const std::string stem = name.stem();
  return !name.has_parent_path() &&
         (name.extension() == ".gguf" || name.extension() == ".Modelfile" || name == model_card_name ||
          name == MetricsLog::file_name || is_among(stem, {"Modelfile", "LICENSE", "NOTICE"}));
}

/// Such files hold tokens, and the state of other programs.
bool is_hidden(const Path& name) {
  return std::ranges::any_of(name, [](const Path& part) { return part.string().starts_with('.'); });
}

}  // namespace

void HubOptions::declare(OptionTable& table) {
  table.option("hub_model_id", repository, "The repository, as NAME or OWNER/NAME; by default the folder's name.");
  table.option("hub_private_repo", is_private,
               "false makes a new repository public. true also refuses one that is public already.");
  table.option("hub_revision", branch, "The branch, which is made if it is not there.");
  table.secret("hub_token", token, "The token for uploading, in place of HF_TOKEN. It is never saved.");
}

std::string HubOptions::repository_for(const Path& folder) const {
  const Path whole = weakly_canonical(absolute(folder) / "");
  const Path own = whole.has_filename() ? whole : whole.parent_path();
  // Every job has checkpoints of the same names.
  const std::string own_name = checkpoint_step(own) ? own.parent_path().filename().string() + "-" : "";
  std::string name = repository.empty() ? own_name + own.filename().string() : repository;
  check_repository_name(name);
  return name;
}

HubRepository HubOptions::open(const Path& folder, const DownloadProgress& progress) const {
  HubSettings settings = HubSettings::from_environment();
  if (!token.empty()) settings.use_token(token);
  return {settings, repository_for(folder), branch.empty() ? "main" : branch, is_private, progress};
}

UploadRequest model_upload(const Path& folder, const std::vector<std::string>& further) {
  if (!is_directory(folder))
    throw InputError(fmt::format("{} is not a folder.", in_quotes(folder.string())),
                     "Name the folder that holds the model.");
  std::vector<Path> names = files_under(folder);
  std::erase_if(names, [&](const Path& name) { return is_hidden(name) || !is_regular_file(folder / name); });
  UploadRequest request{.message = "Upload with Burnish"};
  for (const std::string& pattern : further) {
    bool matches = false;
    for (const Path& name : names) {
      if (::fnmatch(pattern.c_str(), name.c_str(), 0) != 0) continue;
      request.files[name] = folder / name;
      matches = true;
    }
    if (!matches)
      throw InputError(fmt::format("include has {}, which matches no file of {}.", in_quotes(pattern), folder.string()),
                       "Give paths from that folder, such as 'checkpoint-500/*'. Hidden files are never uploaded.");
  }
  std::erase_if(names, std::not_fn(goes_with_model));
  if (request.files.empty() && std::ranges::none_of(names, holds_weights))
    throw InputError(fmt::format("{} has no weights in safetensors or GGUF.", folder.string()),
                     "Name the output folder of a finished job, one of its checkpoints, or a folder with an export.");
  for (const Path& name : names) request.files[name] = folder / name;
  const bool replaces_model =
      std::ranges::any_of(names, [](const Path& name) { return name.extension() == ".safetensors"; });
  request.is_stale = [replaces_model](const std::string& name) { return replaces_model && is_of_model(name); };
  return request;
}

void warn_of_local_base(const std::string& base, Console& console) {
  if (!base.starts_with('/')) return;
  console.warn(fmt::format(
      "the uploaded {} names the base by the local path {}, which others cannot load.\nName the base as the hub does, "
      "or upload the result of `burnish merge`.",
      adapter_config_name, base));
}

std::string describe_repository(const HubRepository& repository) {
  return fmt::format("the {} repository {}", repository.is_private() ? "private" : "public", repository.url());
}

void PushOptions::declare(OptionTable& table) {
  table.section("Hub");
  table.option("push_to_hub", is_on, "Upload the model to the Hugging Face hub. A new repository is private.");
  hub.declare(table);
  table.choice("hub_strategy", strategy,
               {{"end", Strategy::end},
                {"every_save", Strategy::every_save},
                {"checkpoint", Strategy::checkpoint},
                {"all_checkpoints", Strategy::all_checkpoints}},
               "Upload only the result, also each checkpoint's model, also the whole last checkpoint, or all of them.");
}

Publisher::Publisher(const PushOptions& options, Path output, const Invocation& call)
    : options_(options), output_(std::move(output)), call_(call) {
  if (!options.is_on) {
    call.warn_without_effect({"hub_model_id", "hub_private_repo", "hub_revision", "hub_token", "hub_strategy"},
                             "push_to_hub is off");
    return;
  }
  const Json place = on_leader([&] { return describe_repository(repository_.emplace(options.hub.open(output_, {}))); });
  call.console.note(fmt::format("The model will go to {}.", place.get<std::string>()));
}

Json Publisher::on_leader(const std::function<Json()>& work) const {
  std::future<Json> done;
  return from_leader(call_.world.all(), [&]() -> std::optional<Json> {
    if (!done.valid()) done = std::async(std::launch::async, work);
    if (done.wait_for(std::chrono::seconds(1)) != std::future_status::ready) return std::nullopt;
    return done.get();
  });
}

void Publisher::push_checkpoint(const Path& checkpoint) {
  using Strategy = PushOptions::Strategy;
  if (!options_.is_on || options_.strategy == Strategy::end) return;
  try {
    on_leader([&] {
      UploadRequest request = model_upload(checkpoint);
      request.message = "Training in progress, " + checkpoint.filename().string();
      if (options_.strategy != Strategy::every_save) {
        const Path place =
            options_.strategy == Strategy::all_checkpoints ? checkpoint.filename() : Path("last-checkpoint");
        for (const Path& name : files_under(checkpoint)) {
          if (is_checkpoint_file(name)) request.files[place / name] = checkpoint / name;
        }
        request.is_stale = [of_model = request.is_stale, start = place.string() + "/"](const std::string& name) {
          return of_model(name) || name.starts_with(start);
        };
      }
      return repository_.value().upload(request).commit;
    });
  } catch (const Error& error) {
    call_.console.warn(
        fmt::format("{} was not uploaded, and the job goes on: {}", checkpoint.string(), error.problem()));
  }
}

std::optional<std::string> Publisher::push_result() {
  if (!options_.is_on) return std::nullopt;
  call_.console.note("Uploading the result.");
  std::string url = on_leader([&] {
    HubRepository& repository = repository_.value();
    try {
      UploadRequest request = model_upload(output_);
      request.message = "End of training";
      repository.upload(request);
    } catch (const Error& error) {
      const std::string branch = options_.hub.branch == "main" ? "" : " --hub_revision " + options_.hub.branch;
      throw Error("the result is saved, but not uploaded: " + error.problem(),
                  fmt::format("{} Then run `burnish upload {} --hub_model_id {}{}`.", error.remedy(), output_.string(),
                              repository.name(), branch));
    }
    return repository.url();
  });
  call_.console.note(fmt::format("Uploaded it to {}.", url));
  return url;
}

}  // namespace burnish
