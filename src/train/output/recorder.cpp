#include "train/output/recorder.h"

#include <utility>

#include <fmt/format.h>

#include "comm/group.h"
#include "report/completion_log.h"
#include "train/agreement.h"
#include "train/checkpoints/checkpoint_sums.h"

namespace burnish {
namespace {

/// The tokenizer and the generation config as they will be saved. Made before the first step, a fault in them costs
/// no training, and no save needs the model's folder to still be there.
FolderContent read_companions(const ModelSpec& model_spec, const Formatter& formatter, const Path& output) {
  const AtomicFolder scratch(output / "companions");
  formatter.save(scratch.staging());
  model_spec.save_processor(scratch.staging());
  if (model_spec.tuning.head == Head::tokens) model_spec.save_stop_tokens(scratch.staging(), formatter.stop_tokens());
  return read_folder(scratch.staging());
}

}  // namespace

Recorder::Recorder(const TrainingOptions& options, JobInputs inputs, Ranks ranks)
    : path_(options.output.folder),
      inputs_(std::move(inputs)),
      checkpoint_limit_(options.save_total_limit),
      ranks_(std::move(ranks)) {
  if (ranks_.leads()) folder_.emplace(options.output, inputs_);
  is_shared_ = burnish::is_shared(path_, ranks_.all);
}

std::optional<Path> Recorder::last_checkpoint() const {
  const std::vector<Path> checkpoints = folder_ ? folder_->checkpoints() : std::vector<Path>();
  const std::string name = ranks_.all.all_gather_text(checkpoints.empty() ? "" : checkpoints.back().filename())[0];
  return name.empty() ? std::nullopt : std::optional(path_ / name);
}

void Recorder::prepare(const std::optional<Path>& checkpoint, const Job& job, JobOutputs outputs, const DiskSpace& disk,
                       FolderContent records) {
  if (!folder_) return;
  outputs_ = std::move(outputs);
  folder_->check(outputs_, checkpoint && std::filesystem::equivalent(*checkpoint / "..", path_));
  if (!disk.suffices(folder_->bytes_to_free(checkpoint_limit_ > 0)))
    throw InputError("the disk is too small. " + disk.text(), disk.remedy());
  if (checkpoint) earlier_lines_ = read_file(*checkpoint / MetricsLog::file_name);
  earlier_folder_ = checkpoint ? *checkpoint / ".." : path_;
  companions_ = read_companions(job.model_spec, job.formatter, path_);
  companions_.merge(records);
}

void Recorder::begin(int64_t step, Console& console) {
  // A rank that fails to load must not cost the results that are there.
  ranks_.all.barrier();
  if (!folder_) return;
  if (folder_->resumes_job_before_last()) {
    console.warn(
        "the last job in this folder ended before its first save, so this checkpoint is of the job before it.\n"
        "To run the last job again, pass --overwrite_output_dir in place of --resume_from_checkpoint.");
  }
  folder_->begin(outputs_);
  for (const Path& kept : folder_->set_aside_checkpoints_after(step)) {
    console.warn(fmt::format("a checkpoint from after step {} is kept as {}.", step, kept.string()));
  }
  if (OwnFiles(path_).has(completion_log_name)) drop_completions_after(path_, step);
  log_.emplace(path_, std::exchange(earlier_lines_, {}));
}

void Recorder::log(int64_t step, const Metrics& line) {
  if (log_) log_->write(step, line);
}

void Recorder::log_samples(int64_t step, std::span<const Json> lines) const {
  if (folder_) append_completions(path_, step, lines);
}

bool Recorder::save_result_of(int64_t step) {
  return from_leader(
             ranks_.all,
             [&]() -> Json {
               for (const Path& checkpoint : {checkpoint_path(path_, step), checkpoint_path(earlier_folder_, step)}) {
                 if (!exists(checkpoint)) continue;
                 const AtomicFolder result(OutputFolder::result_path(path_));
                 copy_model(checkpoint, result.staging());
                 folder_->install_result(result);
                 return true;
               }
               return false;
             })
      .get<bool>();
}

void Recorder::save_copy(const LoadedModels& models, const OutputOptions& output) {
  std::optional<OutputFolder> copy;
  const Json is_own_folder = from_leader(ranks_.all, [&] {
    if (std::error_code missing; equivalent(Path(output.folder), path_, missing)) return Json(true);
    copy.emplace(output, inputs_).check({.value_model = outputs_.value_model}, /*resumes=*/false);
    return Json(false);
  });
  save_result_in(output.folder, is_own_folder == true ? folder_ : copy, models);
}

void Recorder::save_result_in(const Path& path, std::optional<OutputFolder>& folder, const LoadedModels& models) const {
  std::optional<AtomicFolder> result;
  if (folder) result.emplace(OutputFolder::result_path(path));
  save_model(models, partial_name(OutputFolder::result_path(path)), /*resumable=*/false);
  if (folder) folder->install_result(*result);
}

void Recorder::save_model(const LoadedModels& models, const Path& folder, bool resumable) const {
  if (folder_) write_folder(folder, companions_);
  models.save(folder, resumable);
}

Path Recorder::save_checkpoint(const LoadedModels& models, const Method& method, const RunState& state,
                               bool resumable) {
  Path path = checkpoint_path(path_, state.step);
  std::optional<AtomicFolder> checkpoint;
  if (folder_) checkpoint.emplace(path);
  const Path staging = partial_name(path);
  save_model(models, staging, resumable);
  if (resumable) {
    if (folder_) {
      log_->copy_to(staging);
      state.write(staging);
      if (const Json own = method.state(); !own.is_null()) write_file(staging / method_state_name, to_line(own) + "\n");
    }
    write_sums(staging, ranks_.all, is_shared_);
  }
  if (!folder_) return path;
  folder_->install_checkpoint(*checkpoint, path);
  if (checkpoint_limit_ > 0) folder_->prune_checkpoints(checkpoint_limit_, state.best.step);
  return path;
}

}  // namespace burnish
