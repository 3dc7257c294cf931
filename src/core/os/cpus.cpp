#include "core/os/cpus.h"

#include <cstdint>
#include <fstream>

#include <fmt/format.h>
#include <sched.h>

namespace burnish {

std::vector<int> allowed_cores() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) != 0) return {};
  std::vector<int> cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &mask)) cores.push_back(core);
  }
  return cores;
}

std::optional<int> core_quota() {
  int64_t quota = 0;
  int64_t period = 0;
  if (std::ifstream limit("/sys/fs/cgroup/cpu.max"); limit >> quota >> period && quota > 0 && period > 0)
    return static_cast<int>((quota + period - 1) / period);
  return std::nullopt;
}

int first_sibling_of(int core) {
  int first = core;
  std::ifstream(fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", core)) >> first;
  return first;
}

void yield_on_waking() {
  const sched_param priority{};
  ::sched_setscheduler(0, SCHED_BATCH, &priority);
}

}  // namespace burnish
