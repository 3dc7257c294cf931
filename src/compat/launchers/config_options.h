#pragma once

#include <string>
#include <vector>

#include "compat/launchers/launcher_flags.h"

namespace burnish {

/// The options that bring in the configs of accelerate, DeepSpeed and FSDP.
class ConfigOptions {
 public:
  /// What the configs came to, for the user to see.
  struct Summary {
    /// Empty without a config.
    std::string note;
    std::vector<std::string> without_effect;
  };

  void declare(OptionTable& table);

  /// Reads the configs, once the job's own settings are in the table, and sets the options that the job left open.
  /// `ranks` is how many another launcher started, or 1. A job that `computes` must have the devices it asks for.
  [[nodiscard]] Summary apply(OptionTable& table, int ranks, bool computes) const;

 private:
  std::string accelerate_;
  std::string deepspeed_;
  std::vector<std::string> fsdp_;
  std::string fsdp_config_;
  bool use_cpu_ = false;
  LauncherFlags launcher_;
};

}  // namespace burnish
