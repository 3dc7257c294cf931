#include "comm/membership.h"

#include <fmt/format.h>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "comm/transport.h"

namespace burnish {
namespace {

constexpr const char* heartbeat_key = "heartbeat_port";

std::string main_host(const Rendezvous& rendezvous) {
  return rendezvous.all_on_this_machine ? loopback : rendezvous.host;
}

c10::intrusive_ptr<c10d::Store> open_store(const Rendezvous& rendezvous, std::chrono::seconds timeout) {
  const std::string host = rendezvous.agent_attempt ? rendezvous.host : main_host(rendezvous);
  c10d::TCPStoreOptions options{.port = static_cast<uint16_t>(rendezvous.port),
                                .isServer = rendezvous.rank == 0 && !rendezvous.agent_attempt,
                                .waitWorkers = false,
                                .timeout = timeout};
  if (options.isServer) {
    // Left to itself, the store would listen on every interface.
    options.masterListenFd = rendezvous.listener ? *rendezvous.listener : listen_on(host, rendezvous.port).release();
  } else {
    // The store's own retries are far apart, and each prints a stack trace.
    connect_to(host, rendezvous.port, timeout);
  }
  return c10::make_intrusive<c10d::PrefixStore>("burnish" + rendezvous.agent_attempt.value_or(""),
                                                c10::make_intrusive<c10d::TCPStore>(host, options));
}

Descriptor open_heartbeat(const Rendezvous& rendezvous, c10d::Store& store, std::chrono::seconds timeout) {
  if (rendezvous.rank != 0)
    return connect_to(main_host(rendezvous), std::stoi(store.get_to_str(heartbeat_key)), timeout);
  Descriptor listener = listen_on(main_host(rendezvous), 0);
  store.set(heartbeat_key, std::to_string(local_end(listener).port));
  return listener;
}

}  // namespace

Membership::Membership(Rendezvous rendezvous, std::chrono::seconds timeout, Heartbeat::OnEnd on_end)
    : rendezvous_(std::move(rendezvous)), timeout_(timeout) {
  try {
    store_ = open_store(rendezvous_, timeout);
    heartbeat_.emplace(open_heartbeat(rendezvous_, *store_, timeout), rendezvous_.rank, rendezvous_.size, timeout,
                       std::move(on_end));
  } catch (const c10::Error& error) {
    throw PeerLost(fmt::format("rank {} cannot meet rank 0 on port {} of {}: {}", rendezvous_.rank, rendezvous_.port,
                               rendezvous_.host, error.what_without_backtrace()),
                   "Check that rank 0 runs, and that no other program uses the port.");
  }
}

Membership::~Membership() = default;

const World& Membership::connect() {
  const auto give_up = [this](const std::string& message) {
    leave({Ending::Kind::peer_lost, 1, rendezvous_.rank, message});
  };
  world_ = World(std::make_shared<Transport>(store_, rendezvous_.rank, rendezvous_.size, heartbeat_->await_all(),
                                             WaitPolicy{timeout_, give_up}));
  return world_;
}

}  // namespace burnish
