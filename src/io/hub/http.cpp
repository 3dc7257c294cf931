#include "io/hub/http.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdlib>
#include <ctime>
#include <exception>
#include <filesystem>
#include <utility>

#include <curl/curl.h>
#include <fmt/format.h>

#include "core/strings.h"
#include "core/version.h"

namespace burnish {
namespace {

constexpr int max_redirects = 10;

/// libcurl from conda trusts only its own bundle, which lacks the authorities that a site adds to the system's.
void trust_system_certificates(CURL* handle) {
  const auto trust_bundle = [handle](const char* file) {
    std::error_code ignored;
    if (file == nullptr || !std::filesystem::is_regular_file(file, ignored)) return false;
    curl_easy_setopt(handle, CURLOPT_CAINFO, file);
    curl_easy_setopt(handle, CURLOPT_PROXY_CAINFO, file);
    return true;
  };
  if (const char* folder = std::getenv("SSL_CERT_DIR"); folder != nullptr && *folder != 0) {
    curl_easy_setopt(handle, CURLOPT_CAPATH, folder);
    curl_easy_setopt(handle, CURLOPT_PROXY_CAPATH, folder);
  }
  for (const char* variable : {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"}) {
    if (trust_bundle(std::getenv(variable))) return;
  }
  for (const char* file : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (trust_bundle(file)) return;
  }
}

/// libcurl reads the other proxy variables itself, but this one only in lower case.
const char* upper_case_proxy(const std::string& url) {
  return url.starts_with("http:") && std::getenv("http_proxy") == nullptr ? std::getenv("HTTP_PROXY") : nullptr;
}

/// What the callbacks of one exchange share. Exceptions may not cross libcurl, so they wait here.
struct Transfer {
  CURL* handle;
  const HttpRequest& request;
  HttpResponse& response;
  std::exception_ptr failure;
  int64_t bytes_put = 0;

  void read_status_and_headers() {
    long status = 0;
    curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &status);
    response.status = static_cast<int>(status);
    for (curl_header* header = nullptr; (header = curl_easy_nextheader(handle, CURLH_HEADER, -1, header)) != nullptr;) {
      const std::string name = lower_case(header->name);
      // These are lists, which a server may spread over several lines.
      const bool goes_on = header->index > 0 && (name == "link" || name == "ratelimit");
      response.headers[name] = goes_on ? response.headers[name] + ", " + header->value : header->value;
    }
  }

  static size_t on_body(char* bytes, size_t /*one*/, size_t count, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    try {
      if (transfer.response.status == 0) transfer.read_status_and_headers();
      if (transfer.response.ok() || (transfer.request.receives_errors && transfer.response.status >= 400))
        transfer.request.receive(transfer.response, {bytes, count});
      return count;
    } catch (...) {
      transfer.failure = std::current_exception();
      return CURL_WRITEFUNC_ERROR;
    }
  }

  static size_t on_read(char* bytes, size_t /*one*/, size_t room, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    const auto& [file, offset, size] = transfer.request.slice;
    const size_t count = std::min<size_t>(room, size - transfer.bytes_put);
    try {
      file->read(offset + transfer.bytes_put, std::as_writable_bytes(std::span(bytes, count)));
    } catch (...) {
      transfer.failure = std::current_exception();
      return CURL_READFUNC_ABORT;
    }
    transfer.bytes_put += static_cast<int64_t>(count);
    return count;
  }

  static int on_progress(void* self, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    return static_cast<Transfer*>(self)->request.stop.stop_requested() ? 1 : 0;
  }
};

[[noreturn]] void fail(const std::string& url, CURLcode code) {
  const std::string problem = fmt::format("the request to {} failed: {}.", origin_of(url), curl_easy_strerror(code));
  if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
    throw Error(problem, "If your network has its own certificate authority, name its PEM file in SSL_CERT_FILE.");
  }
  throw TransientError(problem, "Check the network and HTTPS_PROXY, and try again.");
}

}  // namespace

std::string HttpResponse::header(std::string_view name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

std::vector<std::string> HttpResponse::captures(std::string_view name, const std::regex& pattern) const {
  // std::regex recurses on the length.
  const std::string value = header(name).substr(0, 8192);
  return {std::sregex_token_iterator(value.begin(), value.end(), pattern, 1), std::sregex_token_iterator()};
}

std::chrono::seconds HttpResponse::retry_after() const {
  const std::string value = header("retry-after");
  int64_t seconds = 0;
  const char* const end = std::to_address(value.end());
  if (std::from_chars(value.data(), end, seconds).ptr != end)
    seconds = curl_getdate(value.c_str(), nullptr) - std::time(nullptr);
  return std::chrono::seconds(std::max<int64_t>(seconds, 0));
}

HttpClient::HttpClient() : handle_(curl_easy_init(), curl_easy_cleanup) {
  require(handle_ != nullptr, "libcurl starts");
  CURL* handle = handle_.get();
  curl_easy_setopt(handle, CURLOPT_USERAGENT, fmt::format("burnish/{}", version()).c_str());
  curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(handle, CURLOPT_BUFFERSIZE, 1L << 19);
  curl_easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, &Transfer::on_body);
  curl_easy_setopt(handle, CURLOPT_READFUNCTION, &Transfer::on_read);
  curl_easy_setopt(handle, CURLOPT_UPLOAD_BUFFERSIZE, 1L << 20);
  curl_easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, &Transfer::on_progress);
  trust_system_certificates(handle);
}

HttpResponse HttpClient::send(const HttpRequest& request) {
  std::string url = request.url;
  HttpResponse response;
  for (int redirects = 0; redirects <= max_redirects; ++redirects) {
    std::erase_if(response.headers, [](const auto& header) { return !header.first.starts_with("x-"); });
    response = exchange(url, request, {.headers = std::move(response.headers)});

    const char* next = nullptr;
    curl_easy_getinfo(handle_.get(), CURLINFO_REDIRECT_URL, &next);
    if (next == nullptr || (request.suffices && request.suffices(response))) return response;
    if (origin_of(next).empty()) break;
    url = next;
  }
  throw Error(fmt::format("{} redirects without end, or to something other than HTTP.", origin_of(url)),
              "Check the address and the proxy.");
}

HttpResponse HttpClient::exchange(const std::string& url, const HttpRequest& request, HttpResponse response) {
  const bool authorise = origin_of(url) == origin_of(request.url);
  const bool has_user = authorise && !request.user.empty();
  curl_slist* lines = nullptr;
  if (authorise && !request.bearer_token.empty())
    lines = curl_slist_append(lines, ("Authorization: Bearer " + request.bearer_token).c_str());
  if (!request.body.empty()) lines = curl_slist_append(lines, ("Content-Type: " + request.content_type).c_str());
  if (!request.accept.empty()) lines = curl_slist_append(lines, ("Accept: " + request.accept).c_str());
  const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(lines, curl_slist_free_all);
  const std::string range = fmt::format("{}-", request.first_byte);
  const long timeout = request.timeout.count();

  CURL* handle = handle_.get();
  Transfer transfer{.handle = handle, .request = request, .response = response};
  curl_easy_setopt(handle, CURLOPT_URL, url.c_str());
  curl_easy_setopt(handle, CURLOPT_PROXY, upper_case_proxy(url));
  curl_easy_setopt(handle, request.receive ? CURLOPT_HTTPGET : CURLOPT_NOBODY, 1L);
  if (!request.body.empty()) curl_easy_setopt(handle, CURLOPT_POSTFIELDS, request.body.c_str());
  if (request.slice.file != nullptr) {
    curl_easy_setopt(handle, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(handle, CURLOPT_INFILESIZE_LARGE, curl_off_t{request.slice.size});
    curl_easy_setopt(handle, CURLOPT_READDATA, &transfer);
  }
  curl_easy_setopt(handle, CURLOPT_FRESH_CONNECT, request.must_not_repeat ? 1L : 0L);
  curl_easy_setopt(handle, CURLOPT_USERNAME, has_user ? request.user.c_str() : nullptr);
  curl_easy_setopt(handle, CURLOPT_PASSWORD, has_user ? request.password.c_str() : nullptr);
  curl_easy_setopt(handle, CURLOPT_NOPROGRESS, request.stop.stop_possible() ? 0L : 1L);
  curl_easy_setopt(handle, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(handle, CURLOPT_RANGE, request.first_byte > 0 ? range.c_str() : nullptr);
  curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, timeout);
  curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, timeout);
  curl_easy_setopt(handle, CURLOPT_WRITEDATA, &transfer);

  const CURLcode code = curl_easy_perform(handle);
  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (code != CURLE_OK) fail(url, code);
  transfer.read_status_and_headers();
  return response;
}

std::string origin_of(const std::string& url) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) return "";
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, CURLU_NO_DEFAULT_PORT);
    const std::unique_ptr<char, decltype(&curl_free)> owner(text, curl_free);
    return text == nullptr ? "" : printable(text);
  };
  const std::string scheme = part(CURLUPART_SCHEME);
  const std::string port = part(CURLUPART_PORT);
  if (scheme != "http" && scheme != "https") return "";
  return fmt::format("{}://{}{}{}", scheme, part(CURLUPART_HOST), port.empty() ? "" : ":", port);
}

std::string url_encoded(std::string_view text, std::string_view keep) {
  std::string result;
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    const bool plain = (byte < 0x80 && std::isalnum(byte) != 0) || keep.find(letter) != std::string_view::npos ||
                       std::string_view("-._~").find(letter) != std::string_view::npos;
    result += plain ? std::string(1, letter) : fmt::format("%{:02X}", byte);
  }
  return result;
}

}  // namespace burnish
