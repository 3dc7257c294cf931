#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <regex>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.h"
#include "io/files/files.h"

namespace burnish {

/// A failure that may pass, such as a lost connection or a busy server.
class TransientError : public Error {
 public:
  using Error::Error;
};

struct HttpResponse {
  int status = 0;
  /// By lower-case name. Those that start with "x-" are kept across redirects.
  std::map<std::string, std::string, std::less<>> headers;

  [[nodiscard]] bool ok() const { return status >= 200 && status < 300; }
  /// Empty when there is none.
  [[nodiscard]] std::string header(std::string_view name) const;
  /// The first group of each match in a header.
  [[nodiscard]] std::vector<std::string> captures(std::string_view name, const std::regex& pattern) const;
  /// What Retry-After asks for, as seconds or as a date. Zero without it.
  [[nodiscard]] std::chrono::seconds retry_after() const;
};

struct HttpRequest {
  std::string url;
  /// Sent only to the scheme, host and port of `url`, wherever redirects lead.
  std::string bearer_token;
  /// For basic authentication, under the same rule.
  std::string user;
  std::string password;
  /// With it, the request is a POST.
  std::string body;
  std::string content_type = "application/json";
  /// libcurl sends a request again if a connection that it had kept breaks, so such a one gets a new connection.
  bool must_not_repeat = false;
  /// The type of answer that it asks for, if any.
  std::string accept;
  /// With it, the request is a PUT of these bytes of a file.
  struct Slice {
    const InputFile* file = nullptr;
    int64_t offset = 0;
    int64_t size = 0;
  } slice;
  /// Asks for the bytes from here on. The status is 206 if the server complies, and 200 if it sends them all.
  int64_t first_byte = 0;
  /// How long to wait for a connection, or for more bytes.
  std::chrono::seconds timeout{30};
  /// Receives the body of a successful response, piece by piece. Without it, the request is a HEAD.
  std::function<void(const HttpResponse&, std::string_view)> receive;
  /// Whether a redirect is answer enough, and need not be followed.
  std::function<bool(const HttpResponse&)> suffices;
  /// Whether `receive` also gets the body of an error.
  bool receives_errors = false;
  /// Ends the request within a second, as a TransientError.
  std::stop_token stop;
};

/// Sends requests over connections that it keeps open, through the proxies that the environment names, and trusting
/// the system's certificates. For one thread at a time.
class HttpClient {
 public:
  HttpClient();

  /// Follows redirects and returns the last response, whatever its status. Throws Error, or TransientError, when there
  /// is none. Messages name no more of a URL than its origin, because the rest may hold a signature.
  HttpResponse send(const HttpRequest& request);

 private:
  HttpResponse exchange(const std::string& url, const HttpRequest& request, HttpResponse response);

  std::unique_ptr<void, void (*)(void*)> handle_;
};

/// "https://huggingface.co", with the port unless it is the scheme's own. Empty for anything but an HTTP(S) URL.
std::string origin_of(const std::string& url);

/// Percent-encodes all but letters, digits, "-._~" and the characters in `keep`.
std::string url_encoded(std::string_view text, std::string_view keep = "");

}  // namespace burnish
