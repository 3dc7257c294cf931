#include "comm/world.h"

#include <algorithm>
#include <numeric>

#include <fmt/ranges.h>

#include "comm/transport.h"
#include "core/os/cpus.h"
#include "core/os/system.h"
#include "core/parallel.h"

namespace burnish {
namespace {

int count_alike(const Group& group, const std::string& mine) {
  return static_cast<int>(std::ranges::count(group.all_gather_text(mine), mine));
}

}  // namespace

World::World(const std::shared_ptr<Transport>& transport) {
  all_.transport_ = transport;
  all_.rank_ = transport->rank();
  all_.members_.resize(transport->size());
  std::iota(all_.members_.begin(), all_.members_.end(), 0);
  const std::vector<std::string> machines = all_.all_gather_text(machine_id());
  ranks_on_this_machine_ = static_cast<int>(std::ranges::count(machines, machines[all_.rank()]));
  local_rank_ = static_cast<int>(std::count(machines.begin(), machines.begin() + all_.rank(), machines[all_.rank()]));
  ranks_on_these_cores_ = count_alike(all_, fmt::format("{} {}", machine_id(), allowed_cores()));
}

Group World::split(int colour) const {
  if (all_.size() == 1) return {};
  const std::vector<std::string> colours = all_.all_gather_text(std::to_string(colour));
  Group group = all_;
  group.channel_ = all_.transport_->new_channel();
  std::erase_if(group.members_, [&](int rank) { return colours[rank] != colours[all_.rank()]; });
  group.rank_ = static_cast<int>(std::ranges::find(group.members_, all_.rank()) - group.members_.begin());
  return group;
}

}  // namespace burnish
