#pragma once

#include <memory>

#include "comm/group.h"

namespace burnish {

/// All ranks of a job. A default-constructed one is this process alone.
class World {
 public:
  World() = default;
  /// Collective.
  explicit World(const std::shared_ptr<Transport>& transport);

  [[nodiscard]] const Group& all() const { return all_; }

  /// Collective. Ranks that give the same colour form a new group, in order of rank, with traffic of its own.
  [[nodiscard]] Group split(int colour) const;

  /// The ranks that share this one's memory, itself included.
  [[nodiscard]] int ranks_on_this_machine() const { return ranks_on_this_machine_; }

  /// This one's number among them.
  [[nodiscard]] int local_rank() const { return local_rank_; }

  /// Those of them that may run on just the same cores.
  [[nodiscard]] int ranks_on_these_cores() const { return ranks_on_these_cores_; }

 private:
  Group all_;
  int ranks_on_this_machine_ = 1;
  int local_rank_ = 0;
  int ranks_on_these_cores_ = 1;
};

}  // namespace burnish
