#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "comm/heartbeat.h"
#include "comm/world.h"

namespace c10d {
class Store;
}  // namespace c10d

namespace burnish {

/// One process's place in a job of several, and where the ranks meet.
struct Rendezvous {
  int rank = 0;
  int size = 1;
  /// Rank 0's machine.
  std::string host = loopback;
  int port = 0;
  /// If so, everything listens on loopback alone, whatever `host` is.
  bool all_on_this_machine = false;
  /// For rank 0: a socket that already listens on the port. It is taken over.
  std::optional<int> listener;
  /// Set when torchrun's agent serves a store on the port, and rank 0 must not. It tells one restart from another.
  std::optional<std::string> agent_attempt;
};

/// This process's part in such a job, from meeting the other ranks to hearing how the job ended.
class Membership {
 public:
  /// Finds rank 0. From then on, `on_end` is called from another thread as soon as the job has ended, well or not.
  /// No rank is waited for longer than `timeout`.
  Membership(Rendezvous rendezvous, std::chrono::seconds timeout, Heartbeat::OnEnd on_end);
  ~Membership();

  /// Collective. Connects to all other ranks.
  const World& connect();

  /// Says how this rank's work ended, and waits to hear how the job did. All connections stay open until then.
  Ending leave(const Ending& mine) { return heartbeat_->leave(mine); }

 private:
  Rendezvous rendezvous_;
  std::chrono::seconds timeout_;
  c10::intrusive_ptr<c10d::Store> store_;
  std::optional<Heartbeat> heartbeat_;
  World world_;
};

}  // namespace burnish
