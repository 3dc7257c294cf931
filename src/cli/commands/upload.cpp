#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/commands/commands.h"
#include "core/memory.h"
#include "core/strings.h"
#include "train/output/own_files.h"
#include "train/output/publishing.h"

namespace burnish {
namespace {

/// Uploads the model in a folder to the hub.
class Upload final : public Command {
 public:
  void declare(OptionTable& table) override;
  void run(const Invocation& call) override;

 private:
  std::vector<std::string> folders_;
  HubOptions hub_;
  std::vector<std::string> further_;
  std::string message_;
  bool is_dry_run_ = false;
};

void Upload::declare(OptionTable& table) {
  table.section("Hub");
  table.option("folder", folders_, "The model's folder. It may come right after the command, without this name.")
      .verbatim();
  hub_.declare(table);
  table.option("include", further_, "Patterns of further files to upload, such as 'checkpoint-500/*'.").verbatim();
  table.option("commit_message", message_, "The commit's title.");
  table.option("dry_run", is_dry_run_, "Only list the files, and send nothing.");
}

void Upload::run(const Invocation& call) {
  if (folders_.size() != 1)
    throw InputError(folders_.empty() ? "no folder is named." : "several folders are named.",
                     "Write `burnish upload FOLDER --hub_model_id NAME`.");
  const Path folder = folders_[0];
  UploadRequest request = model_upload(folder, further_);
  if (!message_.empty()) request.message = message_;
  Json summary = {{"files", Json::array()}};
  for (const auto& [name, path] : request.files) {
    summary["files"].push_back(name);
    if (is_dry_run_ && !call.json)
      call.console.result(fmt::format("{:>12}  {}", byte_size(static_cast<int64_t>(file_size(path))), printable(name)));
  }
  std::set<std::string> left_out;
  for (const Path& name : files_under(folder)) {
    if (!request.files.contains(name) && !name.string().starts_with('.'))
      left_out.insert(name.begin()->string() + (name.has_parent_path() ? "/" : ""));
  }
  if (!left_out.empty())
    call.console.note(fmt::format("Left out, unless --include names them: {}.", fmt::join(left_out, ", ")));
  if (exists(folder / adapter_config_name)) {
    const Json base = member(read_json_object(folder / adapter_config_name), "base_model_name_or_path");
    if (base.is_string()) warn_of_local_base(base, call.console);
  }
  if (is_dry_run_) {
    call.console.note(fmt::format("The upload would go to {}, and replace the files of any model that it has.",
                                  hub_.repository_for(folder)));
  } else {
    HubRepository repository = hub_.open(folder, [&](std::string_view name, int64_t done, int64_t total) {
      if (total == hub_pause)
        return call.console.note(fmt::format("The hub asks for a pause of {}.", counted(done, "second")));
      call.console.status(
          done == total ? ""
                        : fmt::format("Uploading {}: {} of {}", printable(name), byte_size(done), byte_size(total)));
    });
    const auto [commit, changed, deleted, ignored] = repository.upload(request);
    summary.update({{"url", repository.url()},
                    {"private", repository.is_private()},
                    {"commit", commit.empty() ? Json() : Json(commit)},
                    {"changed", changed},
                    {"deleted", deleted}});
    if (!ignored.empty())
      call.console.warn(fmt::format("the repository's .gitignore keeps out {}.", fmt::join(ignored, ", ")));
    if (!deleted.empty())
      call.console.note(fmt::format("Deleted there, as parts of an earlier model: {}.", fmt::join(deleted, ", ")));
    call.console.note(changed.empty() ? fmt::format("All is in {} already.", describe_repository(repository))
                                      : fmt::format("Uploaded {} to {}.", counted(std::ssize(changed), "file"),
                                                    describe_repository(repository)));
  }
  if (call.json) call.console.result(to_line(summary));
}

}  // namespace

std::unique_ptr<Command> make_upload() { return std::make_unique<Upload>(); }

}  // namespace burnish
