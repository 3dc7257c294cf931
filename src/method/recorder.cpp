#include "method/recorder.h"

#include <utility>

#include <fmt/format.h>

#include "method/agreement.h"
#include "report/completion_log.h"

namespace burnish {
namespace {

/// The tokenizer and the generation config as they will be saved. Made before the first step, a fault in them costs
/// no training, and no save needs the model's folder to still be there.
FolderContent read_companions(const Blueprint& blueprint, const Formatter& formatter, const Path& output) {
  const AtomicFolder scratch(output / "companions");
  formatter.save(scratch.staging());
  if (blueprint.tuning.head == Head::tokens) blueprint.save_stop_tokens(scratch.staging(), formatter.stop_tokens());
  return read_folder(scratch.staging());
}

}  // namespace

Recorder::Recorder(const TrainingOptions& options, const std::vector<ModelFiles>& inputs, Ranks ranks)
    : path_(options.output.folder),
      inputs_(inputs),
      checkpoint_limit_(options.save_total_limit),
      ranks_(std::move(ranks)) {
  if (ranks_.leads()) folder_.emplace(options.output, inputs);
}

std::optional<Path> Recorder::last_checkpoint() const {
  const std::vector<Path> checkpoints = folder_ ? list_checkpoints(path_) : std::vector<Path>();
  const std::string name = ranks_.all.all_gather_text(checkpoints.empty() ? "" : checkpoints.back().filename())[0];
  return name.empty() ? std::nullopt : std::optional(path_ / name);
}

void Recorder::prepare(const std::optional<Path>& checkpoint, const Blueprint& blueprint, const Formatter& formatter,
                       FolderContent records) {
  if (!folder_) return;
  goes_on_here_ = checkpoint && std::filesystem::equivalent(*checkpoint / "..", path_);
  if (!goes_on_here_) folder_->refuse_to_lose_results();
  if (checkpoint) earlier_lines_ = read_file(*checkpoint / MetricsLog::file_name);
  companions_ = read_companions(blueprint, formatter, path_);
  companions_.merge(records);
}

void Recorder::begin(int64_t step, Console& console) {
  // A rank that fails to load must not cost the results that are there.
  ranks_.all.all_reduce(at::zeros({1}));
  if (!folder_) return;
  folder_->clear_partial();
  if (!goes_on_here_) folder_->clear();
  for (const Path& kept : folder_->set_aside_checkpoints_after(step)) {
    console.warn(fmt::format("a checkpoint from after step {} is kept as {}.", step, kept.string()));
  }
  drop_completions_after(path_, step);
  log_.emplace(path_, std::exchange(earlier_lines_, {}));
}

void Recorder::log(int64_t step, const Metrics& line) {
  if (log_) log_->write(step, line);
}

void Recorder::log_samples(int64_t step, std::span<const Json> lines) const {
  if (folder_) append_completions(path_, step, lines);
}

void Recorder::save_copy(const Policy& policy, const Method& method, const OutputOptions& output) const {
  std::optional<OutputFolder> copy;
  from_leader(ranks_.all, [&] {
    if (std::error_code missing; equivalent(Path(output.folder), path_, missing)) return Json();
    copy.emplace(output, inputs_).refuse_to_lose_results();
    copy->clear();
    return Json();
  });
  save_model(policy, method, output.folder, false);
}

void Recorder::save_model(const Policy& policy, const Method& method, const Path& folder, bool resumable) const {
  if (folder_) write_folder(folder, companions_);
  method.save(folder, resumable);
  policy.save(folder);
}

Path Recorder::save_checkpoint(const Policy& policy, const Method& method, const RunState& state,
                               bool resumable) const {
  Path path = checkpoint_path(path_, state.step);
  std::optional<AtomicFolder> checkpoint;
  const Path staging = folder_ ? checkpoint.emplace(path).staging() : Path();
  save_model(policy, method, staging, resumable);
  if (resumable) policy.save_training_state(staging);
  if (!folder_) return path;

  if (resumable) {
    log_->copy_to(staging);
    state.write(staging);
  }
  checkpoint->commit();
  if (checkpoint_limit_ > 0) folder_->prune_checkpoints(checkpoint_limit_);
  return path;
}

}  // namespace burnish
