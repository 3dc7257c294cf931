#pragma once

#include <optional>

#include "report/metrics_log.h"
#include "train/checkpoints/checkpoint.h"
#include "train/loaded_models.h"
#include "train/method.h"
#include "train/output/disk_space.h"

namespace burnish {

/// All that a job writes: metrics, checkpoints and its result. Every rank calls it alike. The others
/// touch no file, unless they share the leading one's folder.
class Recorder {
 public:
  /// Takes the output folder, and changes nothing in it.
  Recorder(const TrainingOptions& options, JobInputs inputs, Ranks ranks);

  [[nodiscard]] const Path& path() const { return path_; }
  [[nodiscard]] bool is_shared() const { return is_shared_; }
  [[nodiscard]] std::optional<Path> last_checkpoint() const;

  /// Throws InputError when a job that starts from this checkpoint would lose files, could not save its tokenizer, or
  /// would fill the disk. Still nothing changes. The `records` are written with each save.
  void prepare(const std::optional<Path>& checkpoint, const Job& job, JobOutputs outputs, const DiskSpace& disk,
               FolderContent records);
  /// Once every rank has come this far, clears the way for the steps after `step`.
  void begin(int64_t step, Console& console);

  void log(int64_t step, const Metrics& line);
  void log_samples(int64_t step, std::span<const Json> lines) const;
  void save_result(const LoadedModels& models) { save_result_in(path_, folder_, models); }
  /// The same with the model of an earlier step. Returns whether its checkpoint was still there.
  [[nodiscard]] bool save_result_of(int64_t step);
  /// The present model, in another folder. Throws InputError, on every rank, when it may not be written.
  void save_copy(const LoadedModels& models, const OutputOptions& output);
  Path save_checkpoint(const LoadedModels& models, const Method& method, const RunState& state, bool resumable);

 private:
  /// Only the leading rank has the `folder`.
  void save_result_in(const Path& path, std::optional<OutputFolder>& folder, const LoadedModels& models) const;
  void save_model(const LoadedModels& models, const Path& folder, bool resumable) const;

  Path path_;
  JobInputs inputs_;
  int64_t checkpoint_limit_;
  Ranks ranks_;
  bool is_shared_;
  /// From here on, only on the leading rank.
  std::optional<OutputFolder> folder_;
  JobOutputs outputs_;
  Path earlier_folder_;
  std::string earlier_lines_;
  FolderContent companions_;
  std::optional<MetricsLog> log_;
};

}  // namespace burnish
