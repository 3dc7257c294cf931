#include "comm/socket.h"

#include <array>
#include <cerrno>
#include <cstring>
#include <memory>
#include <thread>

#include <fmt/format.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include "core/error.h"
#include "core/strings.h"

namespace burnish {
namespace {

using Addresses = std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)>;

Addresses resolve(const std::string& host, int port) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found); error != 0) {
    throw InputError(fmt::format("the main machine, {}, has no address: {}.", in_quotes(host), ::gai_strerror(error)),
                     "Check --main_process_ip, or MASTER_ADDR.");
  }
  return {found, &::freeaddrinfo};
}

Endpoint in_numbers(const sockaddr* address, socklen_t length) {
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  const int error = ::getnameinfo(address, length, host.data(), host.size(), port.data(), port.size(),
                                  NI_NUMERICHOST | NI_NUMERICSERV);
  require(error == 0, "an address can be written in numbers");
  return {host.data(), std::stoi(port.data())};
}

Descriptor open_socket(const addrinfo& address) {
  Descriptor socket(::socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  // A process's last words must not wait in its own buffer. Accepted sockets inherit this.
  const int yes = 1;
  ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
  return socket;
}

/// Debian maps a machine's own name to a loopback address, which is not what the other machines mean by it.
bool is_own_name(const std::string& host, const addrinfo& address) {
  return !is_loopback(host) && !host.starts_with("localhost") &&
         is_loopback(in_numbers(address.ai_addr, address.ai_addrlen).address);
}

}  // namespace

Descriptor& Descriptor::operator=(Descriptor other) noexcept {
  std::swap(number_, other.number_);
  return *this;
}

Descriptor::~Descriptor() {
  if (is_open()) ::close(number_);
}

void Descriptor::read_into(std::string& text) {
  std::array<char, 4096> bytes{};
  const ssize_t count = ::read(number_, bytes.data(), bytes.size());
  if (count > 0) {
    text.append(bytes.data(), count);
  } else if (count == 0 || (errno != EINTR && errno != EAGAIN)) {
    *this = Descriptor();
  }
}

bool is_loopback(std::string_view address) { return address.starts_with("127.") || address == "::1"; }

Descriptor listen_on(const std::string& host, int port) {
  Addresses addresses = resolve(host, port);
  if (is_own_name(host, *addresses)) addresses = resolve("0.0.0.0", port);
  int error = 0;
  for (const addrinfo* address = addresses.get(); address != nullptr && error != EADDRINUSE;
       address = address->ai_next) {
    Descriptor socket = open_socket(*address);
    // The last job's connections linger for a minute.
    const int yes = 1;
    ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    if (::bind(socket.get(), address->ai_addr, address->ai_addrlen) == 0 && ::listen(socket.get(), SOMAXCONN) == 0) {
      return socket;
    }
    error = errno;
  }
  throw InputError(fmt::format("rank 0 cannot listen on port {} of {}: {}.", port, host, std::strerror(error)),
                   error == EADDRNOTAVAIL ? "Give --main_process_ip, or MASTER_ADDR, an address of rank 0's machine."
                                          : "Choose another port with --main_process_port, or MASTER_PORT.");
}

Descriptor connect_to(const std::string& host, int port, std::chrono::seconds timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  const Addresses addresses = resolve(host, port);
  int error = 0;
  while (std::chrono::steady_clock::now() < deadline) {
    for (const addrinfo* address = addresses.get(); address != nullptr; address = address->ai_next) {
      Descriptor socket = open_socket(*address);
      // This bounds an attempt whose packets a firewall drops.
      const timeval limit{.tv_sec = 3};
      ::setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
      if (::connect(socket.get(), address->ai_addr, address->ai_addrlen) == 0) return socket;
      error = errno == EINPROGRESS ? ETIMEDOUT : errno;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  throw Error(fmt::format("rank 0 did not answer on port {} of {} within {} s: {}.", port, host, timeout.count(),
                          std::strerror(error)),
              "Start the job on the main machine too, with the same address and port.");
}

Endpoint local_end(const Descriptor& socket) {
  sockaddr_storage storage{};
  socklen_t length = sizeof storage;
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  require(::getsockname(socket.get(), address, &length) == 0, "a socket has an address");
  return in_numbers(address, length);
}

}  // namespace burnish
