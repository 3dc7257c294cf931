#include "report/sinks/async_sink.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <utility>

#include <fmt/format.h>

#include "core/strings.h"
#include "io/hub/http.h"

namespace burnish {

using namespace std::chrono_literals;

double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

struct AsyncSink::State {
  static constexpr ptrdiff_t most_lines_at_once = 100;

  void run(const SinkMaker& make, const RunFacts& facts, const std::stop_token& stop) {
    try {
      const std::unique_ptr<Sink> sink = make(facts, stop);
      std::string where;
      persist([&] { where = sink->open(); });
      change([&] { note = fmt::format("Logging to {}: {}", name, where); });
      for (std::vector<LogLine> batch; !stop.stop_requested() && !(batch = next_batch()).empty();) {
        persist([&] { sink->write(batch); });
        change([&] { lines.erase(lines.begin(), lines.begin() + std::ssize(batch)); });
      }
      if (!stop.stop_requested()) persist([&] { sink->close(*end); });
    } catch (const std::exception& error) {
      change([&] { warn(fmt::format("{} gets no more of this run: {}", name, error.what())); });
    }
    change([&] { is_done = true; });
  }

  /// Empty at the end.
  std::vector<LogLine> next_batch() {
    std::unique_lock lock(mutex);
    changed.wait(lock, [&] { return !lines.empty() || end; });
    return {lines.begin(), lines.begin() + std::min(std::ssize(lines), most_lines_at_once)};
  }

  /// Tries for as long as training lasts, and once more.
  void persist(const std::function<void()>& work) {
    for (auto pause = 250ms;; pause = std::min<std::chrono::milliseconds>(2 * pause, 60s)) {
      try {
        return work();
      } catch (const TransientError& error) {
        std::unique_lock lock(mutex);
        if (std::exchange(is_last_try, end.has_value())) throw;
        // One hiccup is not worth a warning.
        if (pause > 250ms) warn(fmt::format("{} lags behind, and is tried again: {}", name, error.what()));
        if (changed.wait_for(lock, pause, [&] { return end.has_value(); })) is_last_try = true;
      }
    }
  }

  void change(const std::function<void()>& edit) {
    const std::scoped_lock lock(mutex);
    edit();
    changed.notify_all();
  }

  void warn(std::string text) {
    if (!std::exchange(has_warned, true)) warning = std::move(text);
  }

  std::string name;
  std::mutex mutex;
  std::condition_variable changed;
  /// Those that the sink has not yet taken. Once it is done, they are only counted.
  std::deque<LogLine> lines;
  int64_t dropped = 0;
  std::optional<RunEnd> end;
  std::string note;
  std::string warning;
  bool has_warned = false;
  bool is_last_try = false;
  bool is_done = false;
};

AsyncSink::AsyncSink(std::string name, SinkMaker make, RunFacts facts) : state_(std::make_shared<State>()) {
  state_->name = std::move(name);
  thread_ = std::jthread([state = state_, make = std::move(make),
                          facts = std::move(facts)](const std::stop_token& stop) { state->run(make, facts, stop); });
}

AsyncSink::~AsyncSink() {
  thread_.request_stop();
  end(RunEnd::failed);
  std::unique_lock lock(state_->mutex);
  if (!state_->changed.wait_for(lock, 2s, [&] { return state_->is_done; })) thread_.detach();
}

void AsyncSink::push(LogLine line) {
  state_->change([&] {
    if (state_->is_done) {
      ++state_->dropped;
    } else {
      state_->lines.push_back(std::move(line));
    }
  });
}

void AsyncSink::tell(Console& console) {
  const std::scoped_lock lock(state_->mutex);
  if (!state_->note.empty()) console.note(std::exchange(state_->note, {}));
  if (!state_->warning.empty()) console.warn(std::exchange(state_->warning, {}));
}

void AsyncSink::end(RunEnd how) {
  state_->change([&] {
    if (!state_->end) state_->end = how;
  });
}

void AsyncSink::await(std::chrono::steady_clock::time_point deadline, Console& console) {
  State& state = *state_;
  std::unique_lock lock(state.mutex);
  if (!state.changed.wait_until(lock, deadline, [&] { return state.is_done; })) {
    state.warn(fmt::format("{} has not caught up in time.\nRaise --report_timeout.", state.name));
    thread_.request_stop();
  }
  const int64_t missing = state.dropped + std::ssize(state.lines);
  lock.unlock();
  tell(console);
  if (missing > 0) console.note(fmt::format("{} lacks {} of metrics.jsonl.", state.name, counted(missing, "line")));
}

}  // namespace burnish
