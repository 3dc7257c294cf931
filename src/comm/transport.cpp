#include "comm/transport.h"

#include <cstdlib>
#include <future>

#include <fmt/format.h>

#include "comm/ending.h"
#include "core/os/cpus.h"

// What ProcessGroupGloo.hpp names of Gloo, whose headers libtorch does not ship. No object of these types is made here.
// NOLINTBEGIN(readability-identifier-naming)
namespace gloo {
class Context {
 public:
  void setTimeout(std::chrono::milliseconds timeout);
};
namespace transport {
class Device;
class UnboundBuffer;
}  // namespace transport
namespace rendezvous {
class Store {
 public:
  virtual ~Store();
  virtual void set(const std::string& key, const std::vector<char>& value) = 0;
  virtual std::vector<char> get(const std::string& key) = 0;
  virtual void wait(const std::vector<std::string>& keys) = 0;
  virtual void wait(const std::vector<std::string>& keys, const std::chrono::milliseconds& timeout) = 0;
};
}  // namespace rendezvous
}  // namespace gloo
// NOLINTEND(readability-identifier-naming)

#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

namespace burnish {
namespace {

using Gloo = c10d::ProcessGroupGloo;

/// Gloo's socket thread spins while another holds a connection's lock, so it must not preempt that one on waking. It
/// inherits the policy of the thread that calls this, which should be one that ends afterwards.
std::shared_ptr<gloo::transport::Device> open_device(const std::string& address) {
  yield_on_waking();
  const char* interface = std::getenv("GLOO_SOCKET_IFNAME");
  return interface != nullptr && *interface != '\0' ? Gloo::createDeviceForInterface(interface)
                                                    : Gloo::createDeviceForHostname(address);
}

c10::intrusive_ptr<c10d::Backend> connect_gloo(const c10::intrusive_ptr<c10d::Store>& store, int rank, int size,
                                               const std::string& address, std::chrono::seconds timeout) {
  auto options = Gloo::Options::create(timeout);
  options->devices = {std::async(std::launch::async, open_device, address).get()};
  // These threads run only Gloo's own collectives.
  options->threads = 1;
  return c10::make_intrusive<Gloo>(store, rank, size, options);
}

/// Runs `post`, and returns the wait for it. Gloo may report a broken connection at either time.
template <class Post>
Transport::Wait watched(int rank, int peer, std::chrono::seconds timeout, Post post) {
  const auto broken = [=] { return PeerLost(fmt::format("rank {} lost its connection to rank {}.", rank, peer)); };
  c10::intrusive_ptr<c10d::Work> work;
  try {
    work = post();
  } catch (const std::runtime_error&) {
    return [=] { throw broken(); };
  }
  return [=] {
    const auto start = std::chrono::steady_clock::now();
    try {
      work->wait();
    } catch (const std::runtime_error&) {
      if (std::chrono::steady_clock::now() - start < timeout) throw broken();
      throw PeerLost(fmt::format("rank {} waited {} s for rank {}.", rank, timeout.count(), peer),
                     "If that rank is only slow, raise --ddp_timeout.");
    }
  };
}

}  // namespace

Transport::Transport(const c10::intrusive_ptr<c10d::Store>& store, int rank, int size, const std::string& address,
                     WaitPolicy wait_policy)
    : wait_policy_(std::move(wait_policy)) {
  try {
    backend_ = connect_gloo(store, rank, size, address, wait_policy_.timeout);
  } catch (const std::exception& error) {
    const std::string_view cause = error.what();
    throw PeerLost(fmt::format("rank {}, at {}, cannot connect to the other ranks: {}", rank, address,
                               cause.substr(0, cause.find('\n'))),
                   "Let the machines reach each other on all ports, or name an interface in GLOO_SOCKET_IFNAME.");
  }
}

Transport::~Transport() = default;

int Transport::rank() const { return backend_->getRank(); }

int Transport::size() const { return backend_->getSize(); }

Transport::Wait Transport::send(const at::Tensor& x, int to, int channel) {
  std::vector tensors = {x};
  sent_bytes_ += static_cast<int64_t>(x.nbytes());
  return watched(rank(), to, wait_policy_.timeout, [&] { return backend_->send(tensors, to, channel); });
}

Transport::Wait Transport::receive(const at::Tensor& into, int from, int channel) {
  std::vector tensors = {into};
  return watched(rank(), from, wait_policy_.timeout, [&] { return backend_->recv(tensors, from, channel); });
}

void Transport::keep(std::vector<Wait> transfers) {
  const std::scoped_lock lock(kept_mutex_);
  kept_.push_back(std::move(transfers));
}

}  // namespace burnish
