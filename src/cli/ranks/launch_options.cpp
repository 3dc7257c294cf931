#include "cli/ranks/launch_options.h"

#include <fmt/format.h>

#include "core/error.h"

namespace burnish {

void LaunchOptions::declare(OptionTable& table) {
  constexpr double most_ranks = 1 << 16;
  table.section("Ranks");
  table
      .option("num_processes", num_processes,
              "The ranks to start, on all machines together. A job that names no ranks, device or GPUs starts one on "
              "each GPU.")
      .at_least(1)
      .at_most(most_ranks);
  table.option("num_machines", num_machines, "The machines that share them equally. Run the command on each.")
      .alias("nnodes")
      .at_least(1)
      .at_most(most_ranks);
  table.option("machine_rank", machine_rank, "Which of those machines this is.").alias("node_rank").at_least(0);
  table.option("main_process_ip", main_process_ip, "The address or name of machine 0. One machine needs none.")
      .alias("master_addr");
  table
      .option(
          "main_process_port", main_process_port,
          fmt::format("The port on which ranks meet. 0 takes a free one, or {} across machines.", default_main_port))
      .alias("master_port")
      .at_least(0)
      .at_most(65535);
  table.option("ddp_timeout", ddp_timeout, "Seconds to wait for a rank before the job is given up.")
      .at_least(1)
      .at_most(1e9);
}

void LaunchOptions::check_shares() const {
  if (num_processes % num_machines != 0) {
    throw InputError(
        fmt::format("num_processes is {}, which {} machines cannot share equally.", num_processes, num_machines),
        "Pass --num_processes with the total over all machines.");
  }
}

void LaunchOptions::check() const {
  check_shares();
  if (machine_rank >= num_machines) {
    throw InputError(fmt::format("machine_rank is {}, but num_machines is {}.", machine_rank, num_machines),
                     "Number the machines from 0, and pass --num_machines.");
  }
  if (num_machines > 1 && main_process_ip.empty()) {
    throw InputError(fmt::format("num_machines is {}, but main_process_ip is not set.", num_machines),
                     "Pass --main_process_ip with the address of machine 0, on every machine.");
  }
}

}  // namespace burnish
