#pragma once

#include <optional>
#include <string>

#include "cli/ranks/launch_options.h"
#include "comm/membership.h"
#include "core/os/child.h"

namespace burnish {

/// What a launcher has told a rank: ours, torchrun, srun, or a script that sets RANK and WORLD_SIZE.
struct Assignment {
  Rendezvous rendezvous;
  /// Under our launcher, the pipe on which it hears how the job ended. It does the telling.
  std::optional<int> report_to;
  /// Its number among the ranks of its machine; 0 when that is not known.
  int local_rank = 0;
  /// For when neither a variable nor an option names them.
  std::string default_host;
  int default_port = default_main_port;

  /// Fills in the host and the port, where the variables name none. Throws InputError when nothing does.
  [[nodiscard]] Rendezvous rendezvous_with(const LaunchOptions& options) const;

  /// The variables by which our launcher says so.
  [[nodiscard]] Environment as_variables() const;
};

/// None for a process that no launcher started as one of several. Throws InputError for variables that make no sense.
/// Where the variables name no host or port, those of the rendezvous are empty and 0.
std::optional<Assignment> find_assignment(const Environment& environment);

}  // namespace burnish
