#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <utility>

#include "io/hub/hub.h"
#include "report/console.h"

namespace burnish {

class Stopwatch {
 public:
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// "0:07", "12:30", "3:05:00".
std::string clock_time(double seconds);

/// Shows loss, speed and time left: as a bar on a terminal, and otherwise as a plain line now and then.
class TrainingProgress {
 public:
  TrainingProgress(Console& console, int64_t done_steps, int64_t total_steps);
  TrainingProgress(const TrainingProgress&) = delete;
  TrainingProgress& operator=(const TrainingProgress&) = delete;
  ~TrainingProgress() { console_.status(""); }

  /// Where there is no bar, a step that is `logged` always gets a line.
  /// `figures` is such as "loss 1.2345".
  void advance(std::string_view figures, int64_t tokens, double seconds, bool logged);

 private:
  Console& console_;
  int64_t first_step_;
  int64_t step_;
  int64_t total_steps_;
  int64_t tokens_ = 0;
  double training_seconds_ = 0;
  Stopwatch since_start_;
  Stopwatch since_line_;
};

/// Shows a pass over the steps that comes before training, in the same two ways.
class PassProgress {
 public:
  PassProgress(Console& console, std::string what, int64_t total)
      : console_(console), what_(std::move(what)), total_(total) {}
  PassProgress(const PassProgress&) = delete;
  PassProgress& operator=(const PassProgress&) = delete;
  ~PassProgress() { console_.status(""); }

  void reach(int64_t done);

 private:
  Console& console_;
  std::string what_;
  int64_t total_;
  Stopwatch since_line_;
};

/// Shows large downloads in the same two ways.
DownloadProgress show_downloads(Console& console);

}  // namespace burnish
