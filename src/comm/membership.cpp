#include "comm/membership.h"

#include <fmt/format.h>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "comm/transport.h"

namespace burnish {
namespace {

constexpr const char* lifeline_key = "lifeline_port";

std::string main_host(const Seat& seat) { return seat.all_on_this_machine ? loopback : seat.host; }

c10::intrusive_ptr<c10d::Store> open_store(const Seat& seat, std::chrono::seconds timeout) {
  const std::string host = seat.agent_attempt ? seat.host : main_host(seat);
  c10d::TCPStoreOptions options{.port = static_cast<uint16_t>(seat.port),
                                .isServer = seat.rank == 0 && !seat.agent_attempt,
                                .waitWorkers = false,
                                .timeout = timeout};
  if (options.isServer) {
    // Left to itself, the store would listen on every interface.
    options.masterListenFd = seat.listener ? *seat.listener : listen_on(host, seat.port).release();
  } else {
    // The store's own retries are far apart, and each prints a stack trace.
    connect_to(host, seat.port, timeout);
  }
  return c10::make_intrusive<c10d::PrefixStore>("burnish" + seat.agent_attempt.value_or(""),
                                                c10::make_intrusive<c10d::TCPStore>(host, options));
}

Descriptor open_lifeline(const Seat& seat, c10d::Store& store, std::chrono::seconds timeout) {
  if (seat.rank != 0) return connect_to(main_host(seat), std::stoi(store.get_to_str(lifeline_key)), timeout);
  Descriptor listener = listen_on(main_host(seat), 0);
  store.set(lifeline_key, std::to_string(local_end(listener).port));
  return listener;
}

}  // namespace

Membership::Membership(Seat seat, std::chrono::seconds timeout, Lifeline::OnEnd on_end)
    : seat_(std::move(seat)), timeout_(timeout) {
  try {
    store_ = open_store(seat_, timeout);
    lifeline_.emplace(open_lifeline(seat_, *store_, timeout), seat_.rank, seat_.size, timeout, std::move(on_end));
  } catch (const c10::Error& error) {
    throw PeerLost(fmt::format("rank {} cannot meet rank 0 on port {} of {}: {}", seat_.rank, seat_.port, seat_.host,
                               error.what_without_backtrace()),
                   "Check that rank 0 runs, and that no other program uses the port.");
  }
}

Membership::~Membership() = default;

const World& Membership::connect() {
  const auto give_up = [this](const std::string& message) { leave({Ending::Kind::stranded, 1, seat_.rank, message}); };
  world_ = World(
      std::make_shared<Transport>(store_, seat_.rank, seat_.size, lifeline_->await_all(), Patience{timeout_, give_up}));
  return world_;
}

}  // namespace burnish
