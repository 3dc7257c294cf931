#include "serve/http_server.h"

#include <thread>

// With the library's own limits, a burst of clients would wait for seconds, and curl's default type of content would
// have a limit of 8 KiB.
#define CPPHTTPLIB_LISTEN_BACKLOG 4096
#define CPPHTTPLIB_FORM_URL_ENCODED_PAYLOAD_MAX_LENGTH SIZE_MAX
#include <fmt/format.h>
#include <httplib.h>

#include "core/strings.h"
#include "serve/refusal.h"

namespace burnish {
namespace {

using Routing = httplib::Server::HandlerResponse;

Json error_of(int status, const std::string& message) {
  const char* const type = status == 401   ? "authentication_error"
                           : status == 429 ? "rate_limit_error"
                           : status >= 500 ? "server_error"
                                           : "invalid_request_error";
  return {{"error", {{"message", message}, {"type", type}, {"param", nullptr}, {"code", status}}}};
}

void refuse(httplib::Response& response, int status, const std::string& message) {
  response.status = status;
  response.set_content(to_line(error_of(status, message)), "application/json");
  if (status == 429) response.set_header("Retry-After", "1");
}

void answer_failure(const httplib::Request& /*request*/, httplib::Response& response,
                    const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const Refusal& refusal) {
    refuse(response, refusal.status, refusal.what());
  } catch (const InputError& error) {
    refuse(response, 400, error.what());
  } catch (const std::exception& error) {
    refuse(response, 500, error.what());
  }
}

/// It takes the same time wherever the two differ.
bool is_same_secret(std::string_view given, std::string_view secret) {
  size_t difference = given.size() ^ secret.size();
  for (size_t i = 0; i < given.size(); ++i)
    difference |= static_cast<unsigned char>(given[i] ^ secret[i % secret.size()]);
  return difference == 0;
}

/// Of a header such as "[::1]:8000" or "http://localhost:3000". One that is absent names no other machine.
bool names_loopback(std::string header) {
  if (header.empty()) return true;
  if (const size_t scheme = header.find("://"); scheme != npos) header.erase(0, scheme + 3);
  return is_loopback(header.starts_with('[') ? header.substr(1, header.find(']') - 1)
                                             : header.substr(0, header.find(':')));
}

std::string too_large(const ServerOptions& options) {
  return fmt::format("the request has more than {}. Send less, or raise the server's max_request_size.",
                     counted(*options.max_request_bytes, "byte"));
}

Routing guard(const ServerOptions& options, const httplib::Request& request, httplib::Response& response) {
  const std::string& key = options.api_key;
  if (!key.empty() && request.path != "/health" &&
      !is_same_secret(request.get_header_value("Authorization"), "Bearer " + key)) {
    refuse(response, 401, "the API key is missing or wrong. Send the server's api_key as a bearer token.");
  } else if (key.empty() && !(names_loopback(request.get_header_value("Host")) &&
                              names_loopback(request.get_header_value("Origin")))) {
    // Any web page can have a browser send requests to loopback.
    refuse(response, 403,
           "the request is addressed to another host, or comes from a web page. That needs a server with an api_key.");
  } else if (request.get_header_value_u64("Content-Length") / 16 > static_cast<uint64_t>(*options.max_request_bytes)) {
    // A smaller excess is read and dropped, since many clients see no answer until they have sent it all.
    refuse(response, 413, too_large(options));
  } else {
    return Routing::Unhandled;
  }
  response.set_header("Connection", "close");
  return Routing::Handled;
}

bool send_events(PendingResponse& pending, httplib::DataSink& sink) {
  std::string events;
  bool has_ended = true;
  try {
    for (const Json& chunk : pending.poll()) events += fmt::format("data: {}\n\n", to_line(chunk));
    has_ended = pending.is_done();
  } catch (const std::exception& error) {
    events = fmt::format("data: {}\n\n", to_line(error_of(503, error.what())));
  }
  if (has_ended) events += "data: [DONE]\n\n";
  if (!sink.is_writable() || (!events.empty() && !sink.write(events.data(), events.size()))) return false;
  if (has_ended) sink.done();
  return true;
}

void answer(Endpoints& endpoints, const httplib::Request& request, httplib::Response& response) {
  const std::shared_ptr<PendingResponse> pending =
      endpoints.start(request.body, request.matches[2].matched, request.matches[1]);
  if (pending->streams()) {
    response.set_header("Cache-Control", "no-cache");
    response.set_chunked_content_provider(
        "text/event-stream", [pending](size_t, httplib::DataSink& sink) { return send_events(*pending, sink); });
    return;
  }
  while (!pending->is_done()) {
    for (const Json& whole : pending->poll()) response.set_content(to_line(whole), "application/json");
    if (!pending->is_done() && request.is_connection_closed())
      throw Refusal(400, "the client has closed its connection.");
  }
}

}  // namespace

struct HttpServer::Parts {
  httplib::Server server;
  std::thread listener;
};

HttpServer::HttpServer(const ServerOptions& options, Endpoints& endpoints) : parts_(std::make_unique<Parts>()) {
  httplib::Server& server = parts_->server;
  // A connection holds a thread even while it is idle, and one that is to be refused needs one too.
  server.new_task_queue = [threads = 2 * options.max_requests + 64] { return new httplib::ThreadPool(threads); };
  // The library's default would let two servers share a port.
  server.set_socket_options([](socket_t socket) { httplib::set_socket_opt(socket, SOL_SOCKET, SO_REUSEADDR, 1); });
  server.set_tcp_nodelay(true).set_payload_max_length(*options.max_request_bytes).set_exception_handler(answer_failure);
  server.set_pre_routing_handler(std::bind_front(guard, options));
  server.set_error_handler([options](const httplib::Request&, httplib::Response& response) {
    if (!response.body.empty()) return;
    refuse(response, response.status,
           response.status == 413 ? too_large(options)
           : response.status == 404
               ? "there is no such endpoint. Use GET /v1/models, or POST /v1/chat/completions or /v1/completions."
               : httplib::status_message(response.status));
  });
  const std::string base = "(?:/episodes/([^/]{1,200}))?/v1";
  server.Get("/health", [](const httplib::Request&, httplib::Response& response) {
    response.set_content("{}", "application/json");
  });
  server.Get(base + "/models", [&endpoints](const httplib::Request&, httplib::Response& response) {
    response.set_content(to_line(endpoints.list_models()), "application/json");
  });
  server.Post(base + "(/chat)?/completions",
              [&endpoints](const httplib::Request& request, httplib::Response& response) {
                answer(endpoints, request, response);
              });

  int port = static_cast<int>(options.port);
  port = port == 0 ? server.bind_to_any_port(options.host) : server.bind_to_port(options.host, port) ? port : -1;
  if (port < 0) {
    throw InputError(fmt::format("port {} of {} is in use, or that is no address of this machine.", options.port,
                                 in_quotes(options.host)),
                     "Choose another --port or --host.");
  }
  base_url_ =
      fmt::format("http://{}:{}/v1", options.host.find(':') == npos ? options.host : "[" + options.host + "]", port);
  parts_->listener = std::thread([&server] { server.listen_after_bind(); });
  server.wait_until_ready();
}

HttpServer::~HttpServer() {
  parts_->server.stop();
  parts_->listener.join();
}

}  // namespace burnish
