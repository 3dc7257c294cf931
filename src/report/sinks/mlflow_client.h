#pragma once

#include "io/hub/http.h"
#include "report/sinks/sink.h"

namespace burnish {

/// Calls to the server that the environment names, with its credentials. No message shows those.
class MlflowClient {
 public:
  /// Throws Error unless there is an HTTP address.
  MlflowClient(const RunFacts& facts, std::stop_token stop);

  /// A POST, or without `body` a GET. Returns null when the server's error code is `tolerated`.
  /// Throws Error, or TransientError, for any other.
  Json call(const std::string& endpoint, const Json& body = {}, std::string_view tolerated = "");

  /// Without a user or a password.
  [[nodiscard]] std::string public_address() const;

 private:
  HttpClient http_;
  /// What all requests have in common.
  HttpRequest base_;
};

}  // namespace burnish
