#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/options.h"

namespace burnish {

/// The flags that TRL's command hands on to torchrun or accelerate.
class LauncherFlags {
 public:
  void declare(OptionTable& table);

  /// Sets the options that they stand for, unless those are given.
  void apply(OptionTable& table) const;

 private:
  std::string accelerate_config_;
  std::string nproc_per_node_;
  std::string mixed_precision_ = "no";
  std::string offload_optimizer_device_;
  std::string offload_param_device_;
};

/// Takes the key "env" of TRL's config files out of the settings, and puts its variables into the environment. It is
/// no option, since it may hold secrets and options are saved.
void take_environment(std::vector<Setting>& settings);

}  // namespace burnish
