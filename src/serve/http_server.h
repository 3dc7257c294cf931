#pragma once

#include <memory>
#include <string>
#include <vector>

#include "io/formats/json.h"
#include "serve/server_options.h"

namespace burnish {

/// A request that is being answered. Dropping it cancels the rest.
class PendingResponse {
 public:
  virtual ~PendingResponse() = default;

  [[nodiscard]] virtual bool streams() const = 0;
  [[nodiscard]] virtual bool is_done() const = 0;
  /// Waits a short while, and gives what there is to send: chunks, or at the end the whole response.
  virtual std::vector<Json> poll() = 0;
};

/// What is behind the endpoints. Many threads call it at once, and it throws InputError for a bad request.
class Endpoints {
 public:
  virtual ~Endpoints() = default;

  [[nodiscard]] virtual Json list_models() const = 0;
  /// `episode` is the name in the address, if that has one.
  virtual std::unique_ptr<PendingResponse> start(const std::string& body, bool is_chat, const std::string& episode) = 0;
};

/// OpenAI's endpoints over HTTP, on threads of its own.
class HttpServer {
 public:
  /// Throws InputError when it cannot listen there. The endpoints must outlive it.
  HttpServer(const ServerOptions& options, Endpoints& endpoints);
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;
  /// Waits for the responses that are under way.
  ~HttpServer();

  [[nodiscard]] const std::string& base_url() const { return base_url_; }

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
  std::string base_url_;
};

}  // namespace burnish
