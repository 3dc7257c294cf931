#pragma once

#include <functional>
#include <thread>
#include <vector>

#include "comm/membership.h"

namespace burnish::testing {

/// Each rank's rendezvous in a job that meets on a free loopback port.
inline std::vector<Rendezvous> rendezvous_for(int size) {
  Descriptor listener = listen_on(loopback, 0);
  std::vector<Rendezvous> result(size, {.size = size, .port = local_end(listener).port, .all_on_this_machine = true});
  for (int rank = 0; rank < size; ++rank) result[rank].rank = rank;
  result[0].listener = listener.release();
  return result;
}

/// Runs `work` for each rendezvous, on a thread of its own.
inline void at_each(const std::vector<Rendezvous>& all, const std::function<void(const Rendezvous&)>& work) {
  std::vector<std::jthread> threads;
  threads.reserve(all.size());
  for (const Rendezvous& rendezvous : all) threads.emplace_back(work, rendezvous);
}

inline void on_ranks(int size, const std::function<void(const World&)>& work) {
  at_each(rendezvous_for(size), [&](const Rendezvous& rendezvous) {
    Membership membership(rendezvous, std::chrono::seconds(60), [](const Ending&) {});
    work(membership.connect());
    membership.leave({});
  });
}

}  // namespace burnish::testing
