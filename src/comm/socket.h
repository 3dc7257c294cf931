#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <utility>

namespace burnish {

/// An open file descriptor, or none.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(other.release()) {}
  Descriptor& operator=(Descriptor other) noexcept;
  ~Descriptor();

  [[nodiscard]] int get() const { return number_; }
  [[nodiscard]] bool is_open() const { return number_ >= 0; }
  int release() { return std::exchange(number_, -1); }

  /// Appends what can be read at once, when `poll` has said that something can. Closes it at the end of the stream.
  void read_into(std::string& text);

 private:
  int number_;
};

constexpr const char* loopback = "127.0.0.1";

/// Whether a numeric address leads only to this machine.
bool is_loopback(std::string_view address);

/// Listens on the address by which other ranks know this machine. Port 0 takes a free one. Throws InputError.
Descriptor listen_on(const std::string& host, int port);

/// Tries again until something listens there. Throws Error when nothing does in time.
Descriptor connect_to(const std::string& host, int port, std::chrono::seconds timeout);

struct Endpoint {
  std::string address;
  int port = 0;
};

/// This machine's end of a socket, in numbers.
Endpoint local_end(const Descriptor& socket);

}  // namespace burnish
