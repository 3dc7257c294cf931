#include "report/progress.h"

#include <cmath>

#include <fmt/format.h>

#include "core/strings.h"

namespace burnish {
namespace {

/// A log file hears something at least this often.
constexpr double seconds_between_lines = 30;

std::string bar(int64_t done, int64_t total) {
  constexpr int width = 20;
  std::string text;
  for (int i = 0; i < width; ++i) {
    text += static_cast<double>(i + 1) / width <= static_cast<double>(done) / static_cast<double>(total) ? "█" : "░";
  }
  return text;
}

}  // namespace

std::string clock_time(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole < 3600) return fmt::format("{}:{:02}", whole / 60, whole % 60);
  return fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

TrainingProgress::TrainingProgress(Console& console, int64_t done_steps, int64_t total_steps)
    : console_(console), first_step_(done_steps), step_(done_steps), total_steps_(total_steps) {
  console_.status(fmt::format("{} step {}/{}", bar(step_, total_steps_), step_, total_steps_));
}

void TrainingProgress::advance(std::string_view figures, int64_t tokens, double seconds, bool logged) {
  ++step_;
  tokens_ += tokens;
  training_seconds_ += seconds;
  const double left =
      since_start_.seconds() * static_cast<double>(total_steps_ - step_) / static_cast<double>(step_ - first_step_);
  const std::string line =
      fmt::format("step {}/{}  {}  {} tokens/s  {} left", step_, total_steps_, figures,
                  with_commas(std::llround(static_cast<double>(tokens_) / training_seconds_)), clock_time(left));
  if (console_.messages().is_terminal) {
    console_.status(bar(step_, total_steps_) + " " + line);
  } else if (logged || step_ == first_step_ + 1 || since_line_.seconds() > seconds_between_lines) {
    console_.note(line);
    since_line_ = {};
  }
}

void PassProgress::reach(int64_t done) {
  const std::string line = fmt::format("{} {}/{}", what_, done, total_);
  if (console_.messages().is_terminal) {
    console_.status(bar(done, total_) + " " + line);
  } else if (since_line_.seconds() > seconds_between_lines) {
    console_.note(line);
    since_line_ = {};
  }
}

DownloadProgress show_downloads(Console& console) {
  return [&console, since_line = Stopwatch()](std::string_view file, int64_t done, int64_t total) mutable {
    constexpr int64_t megabyte = 1'000'000;
    if (total == hub_pause)
      return console.note(fmt::format("The hub limits requests, and asks to wait {} s before more of {}.", done, file));
    if (total < megabyte) return;
    const std::string line = fmt::format("{} of {} MB  {}", done / megabyte, total / megabyte, file);
    if (done == total) {
      console.status("");
      console.note(fmt::format("Downloaded {} ({} MB).", file, total / megabyte));
    } else if (console.messages().is_terminal) {
      console.status(bar(done, total) + " " + line);
    } else if (since_line.seconds() > seconds_between_lines) {
      console.note(line);
      since_line = {};
    }
  };
}

}  // namespace burnish
