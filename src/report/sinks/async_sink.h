#pragma once

#include <chrono>
#include <thread>

#include "report/console.h"
#include "report/sinks/sink.h"

namespace burnish {

/// Gives lines to a sink on a thread of its own, so that the sink can neither stop nor stall training.
class AsyncSink {
 public:
  AsyncSink(std::string name, SinkMaker make, RunFacts facts);
  AsyncSink(const AsyncSink&) = delete;
  AsyncSink& operator=(const AsyncSink&) = delete;
  ~AsyncSink();

  void push(LogLine line);
  /// Shows what the thread has had to say: where the run is, and its first failure.
  void tell(Console& console);

  /// No more lines will come.
  void end(RunEnd how);
  /// Waits for the sink to take what is left, but not past the deadline.
  void await(std::chrono::steady_clock::time_point deadline, Console& console);

 private:
  /// The thread may outlive this object, when a file system holds it fast.
  struct State;
  std::shared_ptr<State> state_;
  std::jthread thread_;
};

}  // namespace burnish
