#include "comm/lifeline.h"

#include <algorithm>
#include <numeric>
#include <sstream>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <poll.h>
#include <sys/socket.h>

namespace burnish {
namespace {

using namespace std::chrono_literals;
using Kind = Ending::Kind;

constexpr auto tick = 50ms;
constexpr auto between_beats = 250ms;
/// How long rank 0 waits, after bad news, for what may explain it.
constexpr auto wait_for_cause = 3s;
constexpr size_t max_message_bytes = 8192;

// The first letter of a frame.
constexpr char introduction_mark = 'I';
constexpr char welcome_mark = 'W';
constexpr char ending_mark = 'E';

Ending vanished(int rank) {
  return {Kind::vanished, 1, rank,
          fmt::format("rank {} died without a word.\nIt was killed, or it crashed. See its machine's log.", rank)};
}

Ending frozen(int rank, double seconds) {
  return {Kind::vanished, 1, rank,
          fmt::format("rank {} is frozen or cut off: it has been silent for {:.0f} s.\n"
                      "Check its machine. To wait longer, raise --ddp_timeout.",
                      rank, seconds)};
}

}  // namespace

void Lifeline::Line::say(std::string_view frame) const {
  const std::string bytes = std::string(frame) + '\0';
  // A line that is full or broken shows as silence or as its end.
  ::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
}

Lifeline::Lifeline(Descriptor socket, int rank, int size, std::chrono::seconds timeout, OnEnd on_end)
    : rank_(rank), size_(size), timeout_(timeout), on_end_(std::move(on_end)) {
  if (size == 1) {
    address_ = loopback;
  } else if (rank == 0) {
    listener_ = std::move(socket);
  } else {
    lines_.push_back({.socket = std::move(socket), .rank = 0});
    lines_[0].say(fmt::format("{}{} {}", introduction_mark, rank, size));
  }
  watcher_ = std::jthread([this](const std::stop_token& stop) { watch(stop); });
}

std::string Lifeline::await_all() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return address_ || verdict_; });
  if (!address_) throw PeerLost(verdict_->message);
  return *address_;
}

Ending Lifeline::leave(Ending mine) {
  mine.rank = rank_;
  mine.message.resize(std::min(mine.message.size(), max_message_bytes));
  std::unique_lock lock(mutex_);
  if (rank_ == 0) {
    endings_.push_back(mine);
  } else if (!verdict_) {
    lines_[0].say(ending_mark + mine.encode());
  }
  changed_.wait(lock, [&] { return verdict_.has_value(); });
  return *verdict_;
}

void Lifeline::watch(const std::stop_token& stop) {
  auto last = std::chrono::steady_clock::now();
  while (!stop.stop_requested() && !verdict_) {
    listen();
    // Time for which this process was itself suspended, as by Ctrl-Z, is not held against the others.
    const auto now = std::chrono::steady_clock::now();
    const std::scoped_lock lock(mutex_);
    pass_time(std::min<Seconds>(now - std::exchange(last, now), 1s));
  }
}

void Lifeline::listen() {
  // Only this thread changes the descriptors, so it may read them without the lock.
  std::vector<pollfd> ready = {{listener_.get(), POLLIN}};
  for (const Line& line : lines_) ready.push_back({line.socket.get(), POLLIN});
  ::poll(ready.data(), ready.size(), static_cast<int>(tick.count()));

  const std::scoped_lock lock(mutex_);
  for (size_t i = 0; i < lines_.size(); ++i) {
    if (ready[i + 1].revents == 0) continue;
    Line& line = lines_[i];
    line.socket.read_into(line.unread);
    line.silence = {};
    for (size_t length = 0; (length = line.unread.find('\0')) != std::string::npos; line.unread.erase(0, length + 1)) {
      if (length > 0) hear(line, std::string_view(line.unread).substr(0, length));
    }
    if (line.unread.size() > 2 * max_message_bytes) line.socket = Descriptor();
    if (!line.socket.is_open() && line.rank) endings_.push_back(vanished(*line.rank));
  }
  if (rank_ == 0) std::erase_if(lines_, [](const Line& line) { return !line.socket.is_open(); });
  if (ready[0].revents != 0 && listener_.is_open()) {
    lines_.push_back({Descriptor(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC))});
  }
}

void Lifeline::hear(Line& line, std::string_view frame) {
  const std::string_view content = frame.substr(1);
  if (!line.rank) {
    if (frame[0] == introduction_mark) admit(line, content);
  } else if (frame[0] == welcome_mark) {
    welcome(std::string(content));
  } else if (const auto ending = Ending::decode(content); ending && rank_ == 0) {
    endings_.push_back(*ending);
  } else if (ending) {
    end(*ending);
  }
}

void Lifeline::admit(Line& line, std::string_view introduction) {
  int rank = 0;
  int size = 0;
  if (!(std::istringstream(std::string(introduction)) >> rank >> size)) return;
  const auto refuse = [&](const std::string& problem) {
    end({Kind::failed, 2, rank,
         problem + "\nGive every machine the same --num_processes and --num_machines, and its own --machine_rank."});
  };
  if (size != size_) return refuse(fmt::format("rank {} expects {} ranks, but rank 0 expects {}.", rank, size, size_));
  if (std::ranges::count(absent_ranks(), rank) == 0) return refuse(fmt::format("two processes are rank {}.", rank));
  line.rank = rank;
  if (!absent_ranks().empty()) return;

  listener_ = Descriptor();
  std::string main_address = local_end(line.socket).address;
  for (const Line& other : lines_) {
    if (other.rank && other.socket.is_open() && is_loopback(main_address))
      main_address = local_end(other.socket).address;
  }
  for (const Line& other : lines_) other.say(welcome_mark + main_address);
  welcome(main_address);
}

void Lifeline::welcome(const std::string& main_address) {
  // A rank that reached rank 0 by loopback is on its machine, and other machines know that by the same address.
  const std::string own = rank_ == 0 ? main_address : local_end(lines_[0].socket).address;
  address_ = is_loopback(own) ? main_address : own;
  changed_.notify_all();
}

void Lifeline::pass_time(Seconds elapsed) {
  since_start_ += elapsed;
  since_beat_ += elapsed;
  if (since_beat_ >= between_beats) {
    since_beat_ = {};
    for (const Line& line : lines_) line.say("");
  }
  if (std::ranges::any_of(endings_, [](const Ending& ending) { return ending.kind != Kind::finished; })) {
    since_trouble_ += elapsed;
  }
  const auto verdict = judge(endings_, size_, since_trouble_ >= wait_for_cause);
  if (verdict && verdict->kind != Kind::stranded) return end(*verdict);

  // A rank that timed out may have waited for one that waited for the frozen one.
  const Seconds most_silence = verdict ? std::min<Seconds>(wait_for_cause, timeout_) : timeout_;
  for (Line& line : lines_) {
    line.silence += elapsed;
    if (line.rank && line.silence >= most_silence) return end(frozen(*line.rank, line.silence.count()));
  }
  if (verdict) return end(*verdict);

  if (listener_.is_open() && since_start_ >= timeout_) {
    const std::vector<int> absent = absent_ranks();
    end({Kind::stranded, 1, absent[0],
         fmt::format("rank{} {} did not join within {} s.\nStart the job on every machine, or raise --ddp_timeout.",
                     absent.size() > 1 ? "s" : "", fmt::join(absent, ", "), timeout_.count())});
  }
}

std::vector<int> Lifeline::absent_ranks() const {
  std::vector<int> ranks(size_ - 1);
  std::iota(ranks.begin(), ranks.end(), 1);
  for (const Line& line : lines_) std::erase(ranks, line.rank.value_or(0));
  return ranks;
}

void Lifeline::end(const Ending& verdict) {
  if (verdict_) return;
  verdict_ = verdict;
  if (rank_ == 0) {
    for (const Line& line : lines_) line.say(ending_mark + verdict.encode());
  }
  on_end_(verdict);
  changed_.notify_all();
}

}  // namespace burnish
