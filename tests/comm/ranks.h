#pragma once

#include <functional>
#include <thread>
#include <vector>

#include "comm/membership.h"

namespace burnish::testing {

/// The seats of a job that meets on a free loopback port.
inline std::vector<Seat> seats(int size) {
  Descriptor listener = listen_on(loopback, 0);
  std::vector<Seat> result(size, {.size = size, .port = local_end(listener).port, .all_on_this_machine = true});
  for (int rank = 0; rank < size; ++rank) result[rank].rank = rank;
  result[0].listener = listener.release();
  return result;
}

/// Runs `work` for each seat, on a thread of its own.
inline void at_each(const std::vector<Seat>& all, const std::function<void(const Seat&)>& work) {
  std::vector<std::jthread> threads;
  threads.reserve(all.size());
  for (const Seat& seat : all) threads.emplace_back(work, seat);
}

inline void on_ranks(int size, const std::function<void(const World&)>& work) {
  at_each(seats(size), [&](const Seat& seat) {
    Membership membership(seat, std::chrono::seconds(60), [](const Ending&) {});
    work(membership.connect());
    membership.leave({});
  });
}

}  // namespace burnish::testing
