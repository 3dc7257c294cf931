#include "train/output/own_files.h"

#include <algorithm>
#include <array>
#include <fstream>

#include <fmt/format.h>

#include "core/error.h"
#include "io/files/digest.h"
#include "io/formats/safetensors.h"
#include "io/hub/hub.h"
#include "report/completion_log.h"
#include "report/metrics_log.h"
#include "report/run_record.h"
#include "train/checkpoints/checkpoint.h"
#include "train/output/model_record.h"

namespace burnish {
namespace {

namespace fs = std::filesystem;

constexpr const char* list_name = ".burnish_files";

constexpr auto companions = std::to_array<std::string_view>(
    {"burnish_reference.json", ModelRecord::file_name, "config.json", adapter_config_name, "generation_config.json",
     "tokenizer.json", "tokenizer_config.json", "tokenizer.model", "special_tokens_map.json", "added_tokens.json",
     "vocab.json", "merges.txt", "chat_template.jinja", "chat_template.json"});

bool marks_checkpoint(const Path& folder) {
  return exists(folder / RunState::file_name) || exists(folder / ModelRecord::file_name);
}

/// These fail unless the folder is empty.
void remove_empty_parents(const Path& folder, Path name) {
  std::error_code not_empty;
  while (!(name = name.parent_path()).empty()) fs::remove(folder / name, not_empty);
}

}  // namespace

bool is_model_file(const Path& name) {
  if (name.parent_path() == "additional_chat_templates") return name.extension() == ".jinja";
  const std::string file = name.filename();
  const auto holds = [&](const char* stem) { return is_safetensors_of(stem, file); };
  return (!name.has_parent_path() || name.parent_path() == value_model_folder) &&
         (holds(model_stem) || holds(adapter_stem) || holds(value_head_stem) ||
          std::ranges::count(companions, file) > 0 || std::ranges::count(processor_files, file) > 0);
}

bool is_checkpoint_file(const Path& name) {
  return is_model_file(name) || name == MetricsLog::file_name || name == checksums_name ||
         name == RunState::file_name || name == "burnish_method.json" ||
         is_safetensors_of(reference_stem, name.string()) ||
         ((!name.has_parent_path() || name.parent_path() == value_model_folder) &&
          (is_safetensors_of(state_stem, name.filename()) || is_safetensors_of(top_adapter_stem, name.filename())));
}

std::vector<Path> files_under(const Path& folder) {
  std::vector<Path> names;
  std::error_code missing;
  for (const auto& entry :
       fs::recursive_directory_iterator(folder, fs::directory_options::skip_permission_denied, missing)) {
    if (entry.is_symlink() || !entry.is_directory()) names.push_back(entry.path().lexically_relative(folder));
  }
  std::ranges::sort(names);
  return names;
}

OwnFiles::OwnFiles(Path folder) : folder_(std::move(folder)) {
  std::ifstream list(folder_ / list_name);
  if (!list) adopt_unlisted();
  for (std::string line; std::getline(list, line);) {
    if (stays_inside(line)) names_.insert(line);
  }
}

/// A folder from before there were lists, or one that was copied without its hidden files, is known by its run.json.
void OwnFiles::adopt_unlisted() {
  const Json record = read_run_record(folder_);
  if (record.empty()) return;
  names_ = {MetricsLog::file_name, trainer_state_name};
  const Json& method = member(record, "method");
  if (method == "grpo" || method == "rloo" || method == "ppo" || method == "distill")
    names_.insert(completion_log_name);
  for (const Path subfolder : {"", value_model_folder, "additional_chat_templates"}) {
    std::error_code missing;
    for (const auto& entry : fs::directory_iterator(folder_ / subfolder, missing)) {
      const Path name = subfolder / entry.path().filename();
      // Only transformers puts its trainer's state into a checkpoint.
      if (is_model_file(name) || (checkpoint_step(entry) && !exists(entry.path() / trainer_state_name)))
        names_.insert(name);
    }
  }
  if (names_.contains(adapter_config_name)) names_.erase("config.json");
  std::erase_if(names_, [&](const Path& name) { return !exists(folder_ / name); });
}

bool OwnFiles::has(const Path& name) const {
  const Path path = folder_ / name;
  // Burnish writes no links.
  if (is_symlink(path) || (name.has_parent_path() && is_symlink(path.parent_path()))) return false;
  return checkpoint_step(path) ? names_.contains(name) || marks_checkpoint(path)
                               : names_.contains(name) && is_regular_file(path);
}

std::vector<Path> OwnFiles::files() const {
  std::vector<Path> found;
  std::ranges::copy_if(names_, std::back_inserter(found),
                       [&](const Path& name) { return has(name) && !checkpoint_step(folder_ / name); });
  return found;
}

std::vector<Path> OwnFiles::checkpoints() const {
  std::vector<Path> found = list_checkpoints(folder_);
  std::erase_if(found, [&](const Path& checkpoint) { return !has(checkpoint.filename()); });
  return found;
}

void OwnFiles::add(const std::vector<Path>& names) {
  std::erase_if(names_, [&](const Path& name) { return !exists(folder_ / name); });
  for (const Path& name : names) {
    if (is_foreign(name)) {
      throw InputError(fmt::format("{} is not a file that Burnish wrote, so it stays.", (folder_ / name).string()),
                       "Move it away, or choose another --output_dir.");
    }
    names_.insert(name);
  }
  save();
}

void OwnFiles::remove(const Path& name) {
  if (!has(name)) return;
  checkpoint_step(folder_ / name) ? remove_checkpoint(folder_ / name) : static_cast<void>(fs::remove(folder_ / name));
  remove_empty_parents(folder_, name);
  give_up(name);
}

void OwnFiles::give_up(const Path& name) {
  if (names_.erase(name) > 0) save();
}

void OwnFiles::save() const {
  std::string text;
  for (const Path& name : names_) text += name.string() + "\n";
  write_file(folder_ / list_name, text);
}

void remove_checkpoint(const Path& checkpoint) {
  const std::vector<Path> names = files_under(checkpoint);
  if (std::ranges::all_of(names, is_checkpoint_file)) return remove_folder(checkpoint);
  // Without its state, no resume takes what is left of it.
  fs::remove(checkpoint / RunState::file_name);
  for (const Path& name : names) {
    if (!is_checkpoint_file(name)) continue;
    fs::remove(checkpoint / name);
    remove_empty_parents(checkpoint, name);
  }
}

}  // namespace burnish
