#include "train/output/output_folder.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <regex>
#include <utility>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include "core/error.h"
#include "core/os/child.h"
#include "io/files/bytes.h"
#include "report/completion_log.h"
#include "report/metrics_log.h"
#include "report/model_card.h"
#include "report/page/page.h"
#include "report/resolved_options.h"
#include "report/run_record.h"
#include "train/checkpoints/checkpoint.h"

namespace burnish {
namespace {

namespace fs = std::filesystem;

/// Where an earlier job's logs wait until its results go.
constexpr const char* earlier_logs = "earlier-logs";

std::string launch_name() { return this_environment()[launch_variable]; }

void copy_atomically(const Path& from, const Path& to) {
  make_folder(to.parent_path());
  AtomicFile file(to);
  for_each_piece(Bytes(InputFile(from)), [&](std::string_view piece) { file.write(piece); });
  file.commit();
}

/// Without it, a folder is no model and no checkpoint.
bool completes_folder(const Path& name) {
  return name.filename() == "config.json" || name.filename() == adapter_config_name || name == RunState::file_name;
}

void move_files(const Path& from, std::vector<Path> names, const Path& to) {
  std::ranges::stable_partition(names, std::not_fn(completes_folder));
  for (const Path& name : names) {
    make_folder((to / name).parent_path());
    rename_durably(from / name, to / name);
  }
}

bool is_half_written(const Path& path) {
  static const std::regex folders(R"(checkpoint-\d+|result|companions)");
  if (!is_partial(path)) return false;
  const std::string name = path.stem().string().substr(1);
  return std::regex_match(name, folders) || is_checkpoint_file(name) || name == completion_log_name;
}

/// These say by themselves whether Burnish wrote them.
void remove_descriptions(const Path& folder) {
  if (is_untouched_card(folder / model_card_name)) fs::remove(folder / model_card_name);
  if (is_page(folder / page_name)) fs::remove(folder / page_name);
  OwnFiles(folder).remove(trainer_state_name);
}

int64_t bytes_under(const Path& path) {
  std::error_code unreadable;
  int64_t bytes = 0;
  for (const Path& name : is_directory(path) ? files_under(path) : std::vector<Path>{""}) {
    const uintmax_t size = file_size(name.empty() ? path : path / name, unreadable);
    bytes += unreadable ? 0 : static_cast<int64_t>(size);
  }
  return bytes;
}

}  // namespace

void OutputOptions::declare(OptionTable& table) {
  table.option("output_dir", folder, "Where the result goes.").alias("output");
  table.option("overwrite_output_dir", overwrite,
               "Replace the result and the checkpoints of an earlier job, once this one has saved.");
}

bool OutputOptions::is_restart() const {
  const Path file = Path(folder) / launch_file;
  std::error_code unreadable;
  return !launch_name().empty() && exists(file, unreadable) && read_file(file) == launch_name();
}

OutputFolder::OutputFolder(const OutputOptions& options, const JobInputs& inputs)
    : path_(options.folder),
      overwrite_(options.overwrite || options.is_restart()),
      keeps_earlier_checkpoints_(options.keeps_earlier_checkpoints) {
  std::error_code unreadable;
  try {
    is_new_ = !exists(path_, unreadable);
    make_folder(path_);
  } catch (const Error& error) {
    throw InputError("output_dir " + error.problem(), error.remedy());
  }
  std::vector<Path> read = inputs.others;
  for (const ModelFiles& model : inputs.models) {
    for (const Path& folder : {model.base, model.tokenizer, model.adapter.value_or(model.base)}) {
      if (equivalent(folder, path_, unreadable)) {
        throw InputError(fmt::format("output_dir {} is where the job reads its model from.", path_.string()),
                         "Choose another --output_dir.");
      }
      // Its files may be links to anywhere.
      read.push_back(folder);
      std::ranges::copy_if(fs::directory_iterator(folder, unreadable), std::back_inserter(read),
                           [](const auto& entry) { return entry.is_symlink(); });
    }
  }
  for (const Path& path : read) {
    if (Path real = canonical(path, unreadable); !unreadable) inputs_.push_back(std::move(real));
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

bool OutputFolder::holds_input(const Path& path) const {
  const Path real = weakly_canonical(absolute(path));
  const auto lies_in_it = [&](const Path& input) { return std::ranges::mismatch(real, input).in1 == real.end(); };
  return std::ranges::any_of(inputs_, lies_in_it);
}

void OutputFolder::refuse_foreign(const JobOutputs& outputs) const {
  const OwnFiles own(path_);
  std::vector<Path> in_the_way = outputs.logs;
  for (const Path subfolder : {"", "additional_chat_templates", outputs.value_model ? value_model_folder : ""}) {
    std::error_code missing;
    for (const auto& entry : fs::directory_iterator(path_ / subfolder, missing)) {
      const Path name = subfolder / entry.path().filename();
      const std::optional<int64_t> step = checkpoint_step(entry);
      const bool may_be_saved_over = step >= outputs.first_step && step <= outputs.last_step &&
                                     std::ranges::any_of(files_under(entry), is_checkpoint_file);
      if (is_model_file(name) || may_be_saved_over) in_the_way.push_back(name);
    }
  }
  std::ranges::sort(in_the_way);
  for (const Path& name : in_the_way) {
    if (!own.is_foreign(name)) continue;
    throw InputError(fmt::format("output_dir {} already holds {}, which Burnish did not write and never replaces.",
                                 path_.string(), name.string()),
                     "Choose another --output_dir, or move that away.");
  }
}

void OutputFolder::check(const JobOutputs& outputs, bool resumes) {
  refuse_foreign(outputs);
  resumes_ = resumes;
  const OwnFiles own(path_);
  std::ranges::copy_if(own.files(), std::back_inserter(earlier_result_), is_model_file);
  std::vector<Path> replaced = earlier_result_;
  for (const Path& checkpoint : own.checkpoints()) {
    if (resumes) break;
    earlier_checkpoints_.push_back(checkpoint.filename());
    const std::optional<int64_t> step = checkpoint_step(checkpoint);
    if (!keeps_earlier_checkpoints_ || (step >= outputs.first_step && step <= outputs.last_step))
      replaced.push_back(checkpoint.filename());
  }
  if (!resumes && !overwrite_ && (!earlier_result_.empty() || !earlier_checkpoints_.empty())) {
    throw InputError(
        fmt::format("output_dir {} already holds {}.", path_.string(),
                    (earlier_result_.empty() ? earlier_checkpoints_ : earlier_result_)[0].string()),
        earlier_checkpoints_.empty()
            ? "Choose another --output_dir, or pass --overwrite_output_dir."
            : "Choose another --output_dir, or pass --overwrite_output_dir or --resume_from_checkpoint true.");
  }
  replaced.insert(replaced.end(), outputs.logs.begin(), outputs.logs.end());
  for (const Path& name : replaced) {
    if (!holds_input(path_ / name)) continue;
    throw InputError(fmt::format("overwriting would remove {}, which the job reads from.", (path_ / name).string()),
                     "Choose another --output_dir.");
  }
}

int64_t OutputFolder::bytes_to_free(bool prunes) const {
  int64_t bytes = 0;
  if (resumes_ ? prunes : !keeps_earlier_checkpoints_) {
    for (const Path& checkpoint : OwnFiles(path_).checkpoints()) bytes += bytes_under(checkpoint);
  }
  for (const Path& name : earlier_result_) bytes += resumes_ ? 0 : bytes_under(path_ / name);
  return bytes;
}

/// If some are there already, they belong to the results, and the others are of a job that failed before it saved.
void OutputFolder::keep_earlier_logs(OwnFiles& own) const {
  if (exists(path_ / earlier_logs)) return;
  for (const Path name : {MetricsLog::file_name, completion_log_name, run_record_name, options_file_name}) {
    if (!is_regular_file(path_ / name)) continue;
    own.add({earlier_logs / name});
    copy_atomically(path_ / name, path_ / earlier_logs / name);
  }
}

void OutputFolder::remove_logs() const {
  OwnFiles own(path_);
  for (const Path name : {MetricsLog::file_name, completion_log_name}) {
    if (!holds_input(path_ / name)) own.remove(name);
  }
  if (is_run_record(path_ / run_record_name)) fs::remove(path_ / run_record_name);
  if (is_options_record(path_ / options_file_name)) fs::remove(path_ / options_file_name);
}

void OutputFolder::begin(const JobOutputs& outputs) {
  for (const Path& entry : std::vector<Path>(fs::directory_iterator(path_), {})) {
    if (is_half_written(entry)) fs::remove_all(entry);
  }
  OwnFiles own(path_);
  own.add({});
  const bool has_earlier = !resumes_ && (!earlier_result_.empty() || !earlier_checkpoints_.empty());
  if (has_earlier) keep_earlier_logs(own);
  if (!resumes_)
    holds_input(path_ / completion_log_name) ? own.give_up(completion_log_name) : own.remove(completion_log_name);
  own.add(outputs.logs);
  if (const Path kept = Path(earlier_logs) / completion_log_name;
      resumes_ && own.has(kept) && std::ranges::count(outputs.logs, completion_log_name) > 0)
    copy_atomically(path_ / kept, path_ / completion_log_name);
  if (!has_earlier) remove_earlier_results();
}

void OutputFolder::remove_earlier_results() {
  if (std::exchange(has_saved_, true)) return;
  OwnFiles own(path_);
  std::ranges::stable_partition(earlier_result_, completes_folder);
  for (const Path& name : own.files()) {
    if (name.parent_path() == earlier_logs) own.remove(name);
  }
  if (!resumes_ && !keeps_earlier_checkpoints_) {
    for (const Path& name : std::exchange(earlier_result_, {})) own.remove(name);
    for (const Path& name : std::exchange(earlier_checkpoints_, {})) own.remove(name);
    remove_descriptions(path_);
  }
  // From now on, a restart of this job takes what is here for its own.
  if (!launch_name().empty()) write_file(path_ / launch_file, launch_name());
}

void OutputFolder::install_result(const AtomicFolder& staged) {
  const std::vector<Path> names = files_under(staged.staging());
  OwnFiles own(path_);
  try {
    own.add(names);
  } catch (const InputError& error) {
    Path aside = result_path(path_);
    while (exists(aside)) aside += "-new";
    rename_durably(staged.staging(), aside);
    throw Error(error.problem(), fmt::format("So the result is in {}.", aside.string()));
  }
  for (const Path& name : own.files()) {
    const bool is_stale = is_model_file(name) && std::ranges::count(names, name) == 0;
    if (completes_folder(name) && !is_stale) fs::remove(path_ / name);
    if (is_stale) own.remove(name);
  }
  move_files(staged.staging(), names, path_);
  earlier_result_.clear();
  remove_earlier_results();
}

void OutputFolder::install_checkpoint(AtomicFolder& staged, const Path& checkpoint) {
  const std::vector<Path> there = files_under(checkpoint);
  const bool is_own = OwnFiles(path_).has(checkpoint.filename());
  if (holds_input(checkpoint) || (!is_own && std::ranges::any_of(there, is_checkpoint_file))) {
    throw Error(fmt::format("{} is in the way, and is not this job's to replace.", checkpoint.string()),
                "Move it away, and resume the job.");
  }
  if (std::ranges::all_of(there, is_checkpoint_file) && !is_regular_file(checkpoint)) {
    staged.commit();
  } else {
    if (is_own) remove_checkpoint(checkpoint);
    move_files(staged.staging(), files_under(staged.staging()), checkpoint);
  }
  std::erase(earlier_checkpoints_, checkpoint.filename());
  remove_earlier_results();
}

std::vector<Path> OutputFolder::checkpoints() const {
  std::vector<Path> found = OwnFiles(path_).checkpoints();
  std::erase_if(found, [&](const Path& path) { return std::ranges::count(earlier_checkpoints_, path.filename()) > 0; });
  return found;
}

bool OutputFolder::resumes_job_before_last() const {
  return resumes_ && OwnFiles(path_).has(Path(earlier_logs) / MetricsLog::file_name);
}

void OutputFolder::prune_checkpoints(int64_t limit, int64_t best_step) const {
  OwnFiles own(path_);
  std::vector<Path> checkpoints = this->checkpoints();
  const Path best = checkpoint_path(path_, best_step);
  if (checkpoints.back() != best && std::erase(checkpoints, best) > 0) limit = std::max<int64_t>(limit - 1, 1);
  for (int64_t i = 0; i + limit < std::ssize(checkpoints); ++i) {
    if (!holds_input(checkpoints[i])) own.remove(checkpoints[i].filename());
  }
}

std::vector<Path> OutputFolder::set_aside_checkpoints_after(int64_t step) const {
  std::vector<Path> renamed;
  for (const Path& checkpoint : resumes_ ? OwnFiles(path_).checkpoints() : std::vector<Path>()) {
    if (checkpoint_step(checkpoint) <= step || holds_input(checkpoint)) continue;
    Path name = checkpoint;
    while (exists(name)) name = path_ / ("earlier-" + name.filename().string());
    fs::rename(checkpoint, name);
    renamed.push_back(name);
  }
  return renamed;
}

void copy_model(const Path& checkpoint, const Path& folder) {
  for (const Path& name : files_under(checkpoint)) {
    if (is_model_file(name)) copy_atomically(checkpoint / name, folder / name);
  }
}

}  // namespace burnish
