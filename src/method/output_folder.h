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
};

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

  /// Removes the oldest checkpoints, so that `limit` are left. One that the job reads its model from stays.
  void prune_checkpoints(int64_t limit) const;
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
