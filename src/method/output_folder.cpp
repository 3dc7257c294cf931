#include "method/output_folder.h"

#include <algorithm>
#include <array>
#include <cerrno>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include "core/child.h"
#include "core/error.h"
#include "io/bytes.h"
#include "method/checkpoint.h"
#include "method/reference_files.h"
#include "report/completion_log.h"
#include "report/metrics_log.h"
#include "report/model_card.h"
#include "report/page/page.h"
#include "report/run_record.h"
#include "report/trainer_state.h"

namespace burnish {
namespace {

/// Left beside a new model, one of these would make it load as something else.
constexpr std::array<std::string_view, 14> companions = {reference_record_name, "config.json",
                                                         "adapter_config.json", "generation_config.json",
                                                         "tokenizer.json",      "tokenizer_config.json",
                                                         "tokenizer.model",     "special_tokens_map.json",
                                                         "added_tokens.json",   "vocab.json",
                                                         "merges.txt",          "chat_template.jinja",
                                                         "chat_template.json",  "additional_chat_templates"};

bool is_result(const Path& path) {
  const std::string name = path.filename();
  return checkpoint_step(path) || is_safetensors_of(model_stem, name) || is_safetensors_of(adapter_stem, name) ||
         is_safetensors_of(value_head_stem, name) || name == value_model_folder ||
         std::ranges::count(companions, name) > 0;
}

/// A job may be started from its options.yaml, so that stays until it is written anew.
bool describes_run(const Path& path) {
  const std::string name = path.filename();
  return name == MetricsLog::file_name || name == completion_log_name || name == trainer_state_name ||
         (name == run_record_name && is_run_record(path)) || (name == model_card_name && is_untouched_card(path)) ||
         (name == page_name && is_page(path));
}

std::vector<Path> entries_of(const Path& folder) {
  std::vector<Path> entries(std::filesystem::directory_iterator(folder), {});
  std::ranges::sort(entries);
  return entries;
}

std::string launch_name() { return this_environment()[launch_variable]; }

void copy_atomically(const Path& from, const Path& to) {
  AtomicFile file(to);
  for_each_piece(Bytes(InputFile(from)), [&](std::string_view piece) { file.write(piece); });
  file.commit();
}

}  // namespace

void OutputOptions::declare(OptionTable& table) {
  table.option("output_dir", folder, "Where the result goes.").alias("output");
  table.option("overwrite_output_dir", overwrite, "Replace a model and checkpoints that are already there.");
}

bool OutputOptions::is_restart() const {
  const Path file = Path(folder) / launch_file;
  std::error_code unreadable;
  return !launch_name().empty() && exists(file, unreadable) && read_file(file) == launch_name();
}

OutputFolder::OutputFolder(const OutputOptions& options, const std::vector<ModelFiles>& models)
    : path_(options.folder), overwrite_(options.overwrite || options.is_restart()) {
  for (const ModelFiles& model : models) {
    inputs_.insert(inputs_.end(), {model.base, model.tokenizer, model.adapter.value_or(model.base)});
  }
  try {
    std::error_code unreadable;
    is_new_ = !exists(path_, unreadable);
    make_folder(path_);
  } catch (const Error& error) {
    throw InputError("output_dir " + error.problem(), error.remedy());
  }
  if (is_input(path_)) {
    throw InputError(fmt::format("output_dir {} is where the job reads its model from.", path_.string()),
                     "Choose another --output_dir.");
  }
  if (::access(path_.c_str(), W_OK) != 0) {
    throw InputError(fmt::format("output_dir {} cannot be written.", path_.string()), "Check its permissions.");
  }
  // Some network file systems have no locks, which must not stop a job.
  lock_ = ::open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (::flock(lock_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    ::close(lock_);
    throw InputError(fmt::format("output_dir {} is in use by another job.", path_.string()),
                     "Wait for that job, or choose another --output_dir.");
  }
}

OutputFolder::~OutputFolder() {
  // A job that was refused leaves nothing. This fails unless the folder is empty.
  if (is_new_) ::rmdir(path_.c_str());
  ::close(lock_);
}

bool OutputFolder::is_input(const Path& path) const {
  std::error_code gone;
  return std::ranges::any_of(inputs_, [&](const Path& folder) { return equivalent(folder, path, gone); });
}

void OutputFolder::refuse_to_lose_results() const {
  for (const Path& entry : entries_of(path_)) {
    if (!is_result(entry)) continue;
    if (!overwrite_) {
      throw InputError(
          fmt::format("output_dir {} already holds {}.", path_.string(), entry.filename().string()),
          list_checkpoints(path_).empty()
              ? "Choose another --output_dir, or pass --overwrite_output_dir."
              : "Choose another --output_dir, or pass --overwrite_output_dir or --resume_from_checkpoint true.");
    }
    if (is_input(entry)) {
      throw InputError(fmt::format("overwriting would remove {}, which the job reads its model from.", entry.string()),
                       "Choose another --output_dir.");
    }
  }
}

void OutputFolder::clear() const {
  for (const Path& entry : entries_of(path_)) {
    if (checkpoint_step(entry)) {
      remove_folder(entry);
    } else if (is_result(entry) || describes_run(entry)) {
      std::filesystem::remove_all(entry);
    }
  }
}

void OutputFolder::prune_checkpoints(int64_t limit, int64_t best_step) const {
  std::vector<Path> checkpoints = list_checkpoints(path_);
  const Path best = checkpoint_path(path_, best_step);
  if (checkpoints.back() != best && std::erase(checkpoints, best) > 0) limit = std::max<int64_t>(limit - 1, 1);
  for (int64_t i = 0; i + limit < std::ssize(checkpoints); ++i) {
    if (!is_input(checkpoints[i])) remove_folder(checkpoints[i]);
  }
}

std::vector<Path> OutputFolder::set_aside_checkpoints_after(int64_t step) const {
  std::vector<Path> renamed;
  for (const Path& checkpoint : list_checkpoints(path_)) {
    if (checkpoint_step(checkpoint) <= step) continue;
    Path name = checkpoint;
    while (exists(name)) name = path_ / ("earlier-" + name.filename().string());
    std::filesystem::rename(checkpoint, name);
    renamed.push_back(name);
  }
  return renamed;
}

void OutputFolder::claim() const {
  if (!launch_name().empty()) write_file(path_ / launch_file, launch_name());
}

void OutputFolder::copy_result_from(const Path& checkpoint) const {
  std::vector<Path> names;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(checkpoint)) {
    const Path name = entry.path().lexically_relative(checkpoint);
    if (entry.is_regular_file() && is_result(*name.begin()) && !is_safetensors_of(state_stem, name.filename()))
      names.push_back(name);
  }
  // A folder is a model only once its config is there.
  std::ranges::partition(names, [](const Path& name) { return !name.native().ends_with("config.json"); });
  for (const Path& name : names) {
    make_folder((path_ / name).parent_path());
    copy_atomically(checkpoint / name, path_ / name);
  }
}

void OutputFolder::clear_partial() const {
  for (const Path& entry : entries_of(path_)) {
    if (is_partial(entry)) std::filesystem::remove_all(entry);
  }
}

}  // namespace burnish
