#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace burnish::testing {

struct SeenRequest {
  std::string method;
  std::string path;
  std::string authorization;
  std::string range;
};

/// What a test has a server do in place of its right answer.
struct Mischief {
  /// Answers with this status, these headers and this body.
  int status = 0;
  std::map<std::string, std::string> headers;
  std::string body;
  /// Closes the connection after this many bytes of a file.
  std::optional<size_t> cut_after;
  /// Sends a file with one bit changed.
  bool corrupt = false;
  /// Sends a whole file, whatever range was asked for.
  bool ignore_range = false;
  /// Says nothing until the server stops.
  bool hang = false;
};

/// The hub's protocol on loopback, for the model "org/model", which was once called "model", and the data set
/// "org/rows". As on the real hub, a safetensors file is redirected to a store, here a second port. Set its fields only
/// between requests.
class HubServer {
 public:
  HubServer();
  HubServer(const HubServer&) = delete;
  HubServer& operator=(const HubServer&) = delete;
  ~HubServer();

  [[nodiscard]] std::string endpoint() const;
  /// The name of a file's content in the cache.
  [[nodiscard]] std::string blob_id(const std::string& file) const;
  /// The requests to both ports since the last call. The store's paths start with "/store/".
  std::vector<SeenRequest> take_requests();
  void stop();

  std::string commit = std::string(40, 'a');
  std::map<std::string, std::string> files;
  /// The files on one page of the tree. With 0 it serves no tree, as some mirrors do not.
  size_t page_size = 3;
  /// Called for one request at a time.
  std::function<Mischief(const SeenRequest&)> mischief = [](const SeenRequest&) { return Mischief{}; };

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace burnish::testing
