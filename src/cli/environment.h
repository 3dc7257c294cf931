#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "cli/launch_options.h"
#include "comm/membership.h"

namespace burnish {

using Environment = std::map<std::string, std::string, std::less<>>;

Environment this_environment();

/// What a launcher has told a rank: ours, torchrun, srun, or a script that sets RANK and WORLD_SIZE.
struct Assignment {
  Seat seat;
  /// Under our launcher, the pipe on which it hears how the job ended. It does the telling.
  std::optional<int> report_to;
  /// Its number among the ranks of its machine.
  int local_rank = 0;
  /// For when neither a variable nor an option names one.
  int default_port = default_main_port;

  /// The variables by which our launcher says so.
  [[nodiscard]] Environment as_variables() const;
};

/// None for a process that no launcher started as one of several. Throws InputError for variables that make no sense.
/// Where the variables name no host or port, those of the seat are empty and 0.
std::optional<Assignment> find_assignment(const Environment& environment);

}  // namespace burnish
