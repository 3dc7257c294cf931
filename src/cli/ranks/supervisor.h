#pragma once

#include <array>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "cli/ranks/environment.h"
#include "comm/ending.h"
#include "core/os/signals.h"
#include "report/console.h"

namespace burnish {

/// Watches over the ranks of one machine. None outlives it.
class Supervisor {
 public:
  /// The ranks' output goes to the console's streams.
  explicit Supervisor(const Console& console) : screens_{console.results(), console.messages()} {}

  void start(Child::Plan plan, Assignment assignment);

  /// Waits for the end of the job, and returns its first cause. Passes a stop signal on, once.
  Ending wait(const DeferredSignals& signals);

 private:
  /// A pipe from the ranks, and what has come through it.
  struct Pipe {
    Pipe();

    Descriptor reader;
    Descriptor writer;
    std::string text;
  };

  struct Rank {
    explicit Rank(int rank) : number(rank) {}

    int number;
    Pipe report;
    std::optional<Child> process;
    bool is_over = false;
  };

  [[nodiscard]] int descriptor_for(size_t stream) const;
  /// Returns whether there was anything to read.
  bool read_pipes(int milliseconds);
  void record_end(Rank& rank, std::optional<int> stop_signal);
  [[nodiscard]] Ending first_cause() const;

  /// Standard output, then standard error.
  std::array<Screen, 2> screens_;
  std::array<Pipe, 2> output_;
  std::deque<Rank> ranks_;
  /// In the order in which the ranks ended.
  std::vector<Ending> endings_;
  /// Those of them that only a wait status tells of.
  std::vector<Ending> deaths_;
};

}  // namespace burnish
