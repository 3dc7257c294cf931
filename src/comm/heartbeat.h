#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "comm/ending.h"
#include "comm/socket.h"

namespace burnish {

/// How ranks learn that one of them has died, failed or frozen, whatever their main threads are doing.
///
/// Every rank keeps one connection to rank 0, apart from those that carry tensors, and a thread that beats on it. Rank
/// 0 hears how each rank ends, judges the job, and tells the others. When rank 0 itself is lost, each sees that alone.
class Heartbeat {
 public:
  /// Told once how the job ends, on the heartbeat's thread.
  using OnEnd = std::function<void(const Ending&)>;

  /// `socket` listens, on rank 0, and is connected to that on any other.
  Heartbeat(Descriptor socket, int rank, int size, std::chrono::seconds timeout, OnEnd on_end);

  /// Waits until all ranks have joined, and returns an address at which they can reach this one. Throws PeerLost when
  /// the job ends first.
  std::string await_all();

  /// Says how this rank's work ended, and waits to hear how the job did.
  Ending leave(Ending mine);

 private:
  using Seconds = std::chrono::duration<double>;

  /// A connection, which carries frames that end in a zero byte. An empty one is a beat.
  struct Connection {
    Descriptor socket;
    std::string unread;
    /// None until the other end has said who it is.
    std::optional<int> rank;
    Seconds silence{};

    void send(std::string_view frame) const;
  };

  void watch(const std::stop_token& stop);
  void listen();
  void receive(Connection& connection, std::string_view frame);
  void admit(Connection& connection, std::string_view introduction);
  void welcome(const std::string& main_address);
  void pass_time(Seconds elapsed);
  [[nodiscard]] std::vector<int> absent_ranks() const;
  void end(const Ending& verdict);

  const int rank_;
  const int size_;
  const std::chrono::seconds timeout_;
  const OnEnd on_end_;

  std::mutex mutex_;
  std::condition_variable changed_;
  Descriptor listener_;
  std::vector<Connection> connections_;
  std::optional<std::string> address_;
  /// What rank 0 has heard.
  std::vector<Ending> endings_;
  std::optional<Ending> verdict_;
  Seconds since_start_{};
  Seconds since_beat_{};
  Seconds since_failure_{};
  std::jthread watcher_;
};

}  // namespace burnish
