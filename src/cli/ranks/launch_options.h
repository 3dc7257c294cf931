#pragma once

#include <chrono>
#include <cstdint>
#include <string>

#include "core/options.h"

namespace burnish {

/// How many ranks a job has, and on which machines. The names and meanings are accelerate's.
struct LaunchOptions {
  int64_t num_processes = 1;
  int64_t num_machines = 1;
  int64_t machine_rank = 0;
  std::string main_process_ip;
  int64_t main_process_port = 0;
  int64_t ddp_timeout = 1800;

  void declare(OptionTable& table);

  /// Throws InputError unless they describe a job that can be started from here.
  void check() const;
  /// The part of that which holds for a job anywhere.
  void check_shares() const;

  [[nodiscard]] int ranks_per_machine() const { return static_cast<int>(num_processes / num_machines); }
  [[nodiscard]] std::chrono::seconds timeout() const { return std::chrono::seconds(ddp_timeout); }
};

/// The port on which machines meet, unless one is named.
constexpr int default_main_port = 29500;

}  // namespace burnish
