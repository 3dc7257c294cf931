#pragma once

#include <string>
#include <vector>

#include "core/options.h"
#include "engine/model_spec.h"
#include "train/output/own_files.h"

namespace burnish {

struct OutputOptions {
  std::string folder = "trainer_output";
  bool overwrite = false;
  bool keeps_earlier_checkpoints = false;

  void declare(OptionTable& table);
  /// Whether the launcher has started this job again, and what the folder holds is from its earlier tries.
  [[nodiscard]] bool is_restart() const;
};

/// A launcher that may restart a job gives it a name in this variable. The job leaves that in this file of its folder.
constexpr const char* launch_variable = "BURNISH_LAUNCH";
constexpr const char* launch_file = ".launch";

/// What a job reads.
struct JobInputs {
  std::vector<ModelFiles> models;
  std::vector<Path> others;
};

/// What a job will write besides a model.
struct JobOutputs {
  std::vector<Path> logs;
  bool value_model = false;
  /// It may save a checkpoint after any step from the first up to the last.
  int64_t first_step = 1;
  int64_t last_step = 0;
};

/// The folder that a job writes to. No other job can take it while this object lives. It removes or replaces only what
/// Burnish wrote, never one of the job's inputs, and an earlier job's results only once a new save is whole.
class OutputFolder {
 public:
  /// Throws InputError when another job has the folder, or when it is that of one of the job's models.
  OutputFolder(const OutputOptions& options, const JobInputs& inputs);
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;
  ~OutputFolder();

  [[nodiscard]] const Path& path() const { return path_; }

  /// Throws InputError when something is in the way that must stay. `resumes` says that the job goes on from a
  /// checkpoint of this folder, whose results are then its own. Changes nothing.
  void check(const JobOutputs& outputs, bool resumes);
  /// The size of the earlier results and checkpoints that the job will remove.
  [[nodiscard]] int64_t bytes_to_free(bool prunes) const;

  /// Those of this job, oldest first.
  [[nodiscard]] std::vector<Path> checkpoints() const;
  /// Whether another job was to overwrite the one that is resumed, and ended before its first save.
  [[nodiscard]] bool resumes_job_before_last() const;

  /// Makes way for the job's logs, and removes what a killed job left half written.
  void begin(const JobOutputs& outputs);
  /// For a result that has no logs, and that those of an earlier job would seem to describe.
  void remove_logs() const;
  /// Renames the checkpoints after a step, so that no resume takes them for this run's. Returns their new paths.
  [[nodiscard]] std::vector<Path> set_aside_checkpoints_after(int64_t step) const;

  /// What a result is staged as, until `install_result` moves its files into the folder.
  [[nodiscard]] static Path result_path(const Path& folder) { return folder / "result"; }
  void install_result(const AtomicFolder& staged);
  void install_checkpoint(AtomicFolder& staged, const Path& checkpoint);

  /// Removes the job's oldest checkpoints, so that `limit` are left. The newest stays, and so do that of `best_step`
  /// and one that the job reads from.
  void prune_checkpoints(int64_t limit, int64_t best_step) const;

 private:
  [[nodiscard]] bool holds_input(const Path& path) const;
  void refuse_foreign(const JobOutputs& outputs) const;
  void keep_earlier_logs(OwnFiles& own) const;
  void remove_earlier_results();

  Path path_;
  bool overwrite_;
  bool keeps_earlier_checkpoints_;
  bool is_new_ = false;
  bool resumes_ = false;
  /// With all links resolved.
  std::vector<Path> inputs_;
  /// What an earlier job has left, by paths from the folder.
  std::vector<Path> earlier_result_;
  std::vector<Path> earlier_checkpoints_;
  bool has_saved_ = false;
  int lock_ = -1;
};

/// Copies the files of a checkpoint's model.
void copy_model(const Path& checkpoint, const Path& folder);

}  // namespace burnish
