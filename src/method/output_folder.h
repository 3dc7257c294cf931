#pragma once

#include <string>
#include <vector>

#include "core/options.h"
#include "engine/weight_files.h"

namespace burnish {

/// Where in an output or a checkpoint PPO's separate value model is.
constexpr const char* value_model_folder = "value_model";

struct OutputOptions {
  std::string folder = "trainer_output";
  bool overwrite = false;

  void declare(OptionTable& table);
  /// Whether the launcher has started this job again, and what the folder holds is from its earlier tries.
  [[nodiscard]] bool is_restart() const;
};

/// A launcher that may restart a job gives it a name in this variable. The job leaves that in this file of its folder.
constexpr const char* launch_variable = "BURNISH_LAUNCH";
constexpr const char* launch_file = ".launch";

/// The folder that a job writes to. No other job can take it while this object lives.
class OutputFolder {
 public:
  /// Throws InputError when another job has the folder, or when it holds the job's own input.
  OutputFolder(const OutputOptions& options, const std::vector<ModelFiles>& models);
  OutputFolder(const OutputFolder&) = delete;
  OutputFolder& operator=(const OutputFolder&) = delete;
  ~OutputFolder();

  [[nodiscard]] const Path& path() const { return path_; }

  /// Throws InputError when it holds a model or checkpoints, unless they may be overwritten.
  void refuse_to_lose_results() const;
  /// Removes what an earlier job wrote, and nothing else.
  void clear() const;
  /// Removes what a killed job left half written.
  void clear_partial() const;
  /// From now on, a restart of this job takes what is here for its own.
  void claim() const;
  /// Makes a checkpoint's model the result.
  void copy_result_from(const Path& checkpoint) const;

  /// Removes the oldest checkpoints, so that `limit` are left. The newest stays, and so do that of `best_step` and one
  /// that the job reads its model from.
  void prune_checkpoints(int64_t limit, int64_t best_step) const;
  /// Renames the checkpoints after a step, so that no resume takes them for this run's. Returns their new paths.
  [[nodiscard]] std::vector<Path> set_aside_checkpoints_after(int64_t step) const;

 private:
  [[nodiscard]] bool is_input(const Path& path) const;

  Path path_;
  bool overwrite_;
  bool is_new_ = false;
  std::vector<Path> inputs_;
  int lock_ = -1;
};

}  // namespace burnish
