#pragma once

#include <set>
#include <vector>

#include "io/files/files.h"

namespace burnish {

/// Where in an output or a checkpoint PPO's separate value model is.
constexpr const char* value_model_folder = "value_model";
/// The files in which a checkpoint has the weights of a reference that follows the policy.
constexpr const char* reference_stem = "reference";

/// Whether a path from a saved model's folder is that of one of its files. Left beside another model, such a file could
/// make it load as something else.
bool is_model_file(const Path& name);

/// The same for all that a checkpoint holds.
bool is_checkpoint_file(const Path& name);

/// The paths from a folder of all that is under it, but folders. Links are not followed.
std::vector<Path> files_under(const Path& folder);

/// Which files of an output folder Burnish has written, and so may remove or replace. A list in the folder says so; a
/// checkpoint shows it by itself. Names are paths from the folder.
class OwnFiles {
 public:
  explicit OwnFiles(Path folder);

  [[nodiscard]] bool has(const Path& name) const;
  /// Whether something is there that Burnish did not write.
  [[nodiscard]] bool is_foreign(const Path& name) const { return exists(symlink_status(folder_ / name)) && !has(name); }
  /// Those that are there, but not in checkpoints.
  [[nodiscard]] std::vector<Path> files() const;
  /// Oldest first, and with the folder in front.
  [[nodiscard]] std::vector<Path> checkpoints() const;

  /// To be called before the files are written. Throws InputError when one is foreign.
  void add(const std::vector<Path>& names);
  /// Removes one, and its subfolder if that is then empty.
  void remove(const Path& name);
  /// Leaves one to the user.
  void give_up(const Path& name);

 private:
  void adopt_unlisted();
  void save() const;

  Path folder_;
  std::set<Path> names_;
};

/// Leaves any foreign file in it, and then the folder too.
void remove_checkpoint(const Path& checkpoint);

}  // namespace burnish
