#include "comm/heartbeat.h"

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

Ending died(int rank) {
  return {Kind::died, 1, rank,
          fmt::format("rank {} died without a word.\nIt was killed, or it crashed. See its machine's log.", rank)};
}

Ending frozen(int rank, double seconds) {
  return {Kind::died, 1, rank,
          fmt::format("rank {} is frozen or cut off: it has been silent for {:.0f} s.\n"
                      "Check its machine. To wait longer, raise --ddp_timeout.",
                      rank, seconds)};
}

}  // namespace

void Heartbeat::Connection::send(std::string_view frame) const {
  const std::string bytes = std::string(frame) + '\0';
  // A connection that is full or broken shows as silence or as its end.
  ::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
}

Heartbeat::Heartbeat(Descriptor socket, int rank, int size, std::chrono::seconds timeout, OnEnd on_end)
    : rank_(rank), size_(size), timeout_(timeout), on_end_(std::move(on_end)) {
  if (size == 1) {
    address_ = loopback;
  } else if (rank == 0) {
    listener_ = std::move(socket);
  } else {
    connections_.push_back({.socket = std::move(socket), .rank = 0});
    connections_[0].send(fmt::format("{}{} {}", introduction_mark, rank, size));
  }
  watcher_ = std::jthread([this](const std::stop_token& stop) { watch(stop); });
}

std::string Heartbeat::await_all() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return address_ || verdict_; });
  if (!address_) throw PeerLost(verdict_->message);
  return *address_;
}

Ending Heartbeat::leave(Ending mine) {
  mine.rank = rank_;
  mine.message.resize(std::min(mine.message.size(), max_message_bytes));
  std::unique_lock lock(mutex_);
  if (rank_ == 0) {
    endings_.push_back(mine);
  } else if (!verdict_) {
    connections_[0].send(ending_mark + mine.encode());
  }
  changed_.wait(lock, [&] { return verdict_.has_value(); });
  return *verdict_;
}

void Heartbeat::watch(const std::stop_token& stop) {
  auto last = std::chrono::steady_clock::now();
  while (!stop.stop_requested() && !verdict_) {
    listen();
    // Time for which this process was itself suspended, as by Ctrl-Z, is not held against the others.
    const auto now = std::chrono::steady_clock::now();
    const std::scoped_lock lock(mutex_);
    pass_time(std::min<Seconds>(now - std::exchange(last, now), 1s));
  }
}

void Heartbeat::listen() {
  // Only this thread changes the descriptors, so it may read them without the lock.
  std::vector<pollfd> ready = {{listener_.get(), POLLIN}};
  for (const Connection& connection : connections_) ready.push_back({connection.socket.get(), POLLIN});
  ::poll(ready.data(), ready.size(), static_cast<int>(tick.count()));

  const std::scoped_lock lock(mutex_);
  for (size_t i = 0; i < connections_.size(); ++i) {
    if (ready[i + 1].revents == 0) continue;
    Connection& connection = connections_[i];
    connection.socket.read_into(connection.unread);
    connection.silence = {};
    for (size_t length = 0; (length = connection.unread.find('\0')) != std::string::npos;
         connection.unread.erase(0, length + 1)) {
      if (length > 0) receive(connection, std::string_view(connection.unread).substr(0, length));
    }
    if (connection.unread.size() > 2 * max_message_bytes) connection.socket = Descriptor();
    if (!connection.socket.is_open() && connection.rank) endings_.push_back(died(*connection.rank));
  }
  if (rank_ == 0)
    std::erase_if(connections_, [](const Connection& connection) { return !connection.socket.is_open(); });
  if (ready[0].revents != 0 && listener_.is_open()) {
    connections_.push_back({Descriptor(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC))});
  }
}

void Heartbeat::receive(Connection& connection, std::string_view frame) {
  const std::string_view content = frame.substr(1);
  if (!connection.rank) {
    if (frame[0] == introduction_mark) admit(connection, content);
  } else if (frame[0] == welcome_mark) {
    welcome(std::string(content));
  } else if (const auto ending = Ending::decode(content); ending && rank_ == 0) {
    endings_.push_back(*ending);
  } else if (ending) {
    end(*ending);
  }
}

void Heartbeat::admit(Connection& connection, std::string_view introduction) {
  int rank = 0;
  int size = 0;
  if (!(std::istringstream(std::string(introduction)) >> rank >> size)) return;
  const auto refuse = [&](const std::string& problem) {
    end({Kind::failed, 2, rank,
         problem + "\nGive every machine the same --num_processes and --num_machines, and its own --machine_rank."});
  };
  if (size != size_) return refuse(fmt::format("rank {} expects {} ranks, but rank 0 expects {}.", rank, size, size_));
  if (std::ranges::count(absent_ranks(), rank) == 0) return refuse(fmt::format("two processes are rank {}.", rank));
  connection.rank = rank;
  if (!absent_ranks().empty()) return;

  listener_ = Descriptor();
  std::string main_address = local_end(connection.socket).address;
  for (const Connection& other : connections_) {
    if (other.rank && other.socket.is_open() && is_loopback(main_address))
      main_address = local_end(other.socket).address;
  }
  for (const Connection& other : connections_) other.send(welcome_mark + main_address);
  welcome(main_address);
}

void Heartbeat::welcome(const std::string& main_address) {
  // A rank that reached rank 0 by loopback is on its machine, and other machines know that by the same address.
  const std::string own = rank_ == 0 ? main_address : local_end(connections_[0].socket).address;
  address_ = is_loopback(own) ? main_address : own;
  changed_.notify_all();
}

void Heartbeat::pass_time(Seconds elapsed) {
  since_start_ += elapsed;
  since_beat_ += elapsed;
  if (since_beat_ >= between_beats) {
    since_beat_ = {};
    for (const Connection& connection : connections_) connection.send("");
  }
  if (std::ranges::any_of(endings_, [](const Ending& ending) { return ending.kind != Kind::finished; })) {
    since_failure_ += elapsed;
  }
  const auto verdict = job_ending(endings_, size_, since_failure_ >= wait_for_cause);
  if (verdict && verdict->kind != Kind::peer_lost) return end(*verdict);

  // A rank that timed out may have waited for one that waited for the frozen one.
  const Seconds most_silence = verdict ? std::min<Seconds>(wait_for_cause, timeout_) : timeout_;
  for (Connection& connection : connections_) {
    connection.silence += elapsed;
    if (connection.rank && connection.silence >= most_silence)
      return end(frozen(*connection.rank, connection.silence.count()));
  }
  if (verdict) return end(*verdict);

  if (listener_.is_open() && since_start_ >= timeout_) {
    const std::vector<int> absent = absent_ranks();
    end({Kind::peer_lost, 1, absent[0],
         fmt::format("rank{} {} did not join within {} s.\nStart the job on every machine, or raise --ddp_timeout.",
                     absent.size() > 1 ? "s" : "", fmt::join(absent, ", "), timeout_.count())});
  }
}

std::vector<int> Heartbeat::absent_ranks() const {
  std::vector<int> ranks(size_ - 1);
  std::iota(ranks.begin(), ranks.end(), 1);
  for (const Connection& connection : connections_) std::erase(ranks, connection.rank.value_or(0));
  return ranks;
}

void Heartbeat::end(const Ending& verdict) {
  if (verdict_) return;
  verdict_ = verdict;
  if (rank_ == 0) {
    for (const Connection& connection : connections_) connection.send(ending_mark + verdict.encode());
  }
  on_end_(verdict);
  changed_.notify_all();
}

}  // namespace burnish
