#include "support/hub_server.h"

#include <array>
#include <atomic>
#include <mutex>
#include <thread>
#include <utility>

#include <fmt/format.h>
#include <httplib.h>

#include "io/files/digest.h"
#include "io/formats/json.h"

namespace burnish::testing {
namespace {

void send_file(std::string content, const Mischief& trick, httplib::Response& response) {
  if (trick.corrupt) content.back() ^= 1;
  if (trick.ignore_range) {
    response.status = 200;
    response.set_content(content, "application/octet-stream");
    return;
  }
  response.set_content_provider(content.size(), "application/octet-stream",
                                [content, cut = trick.cut_after](size_t at, size_t length, httplib::DataSink& sink) {
                                  const size_t count = std::min(length, cut.value_or(length));
                                  sink.write(content.data() + at, count);
                                  return count == length;
                                });
}

void send_not_found(const std::string& code, httplib::Response& response) {
  response.status = code == "RepoNotFound" ? 401 : 404;
  response.set_header("X-Error-Code", code);
}

}  // namespace

struct HubServer::Parts {
  struct Port {
    httplib::Server server;
    std::string address;
    std::jthread listener;
  };

  void answer(const HubServer& hub, const httplib::Request& request, httplib::Response& response) {
    std::unique_lock lock(mutex);
    const Mischief trick = hub.mischief(seen.emplace_back(SeenRequest{
        request.method, request.path, request.get_header_value("Authorization"), request.get_header_value("Range")}));
    lock.unlock();
    if (trick.hang) stopping.wait(false);
    if (trick.status != 0) {
      response.status = trick.status;
      for (const auto& [name, value] : trick.headers) response.set_header(name, value);
      return response.set_content(trick.body, "text/html");
    }

    const auto after = [&](const std::string& prefix) {
      return request.path.starts_with(prefix) ? std::optional(request.path.substr(prefix.size())) : std::nullopt;
    };
    if (const auto rest = after("/api/models/model/")) return response.set_redirect("/api/models/org/model/" + *rest);
    if (const auto rest = after("/model/")) return response.set_redirect("/org/model/" + *rest);
    if (const auto file = after("/store/")) return send_file(hub.files.at(*file), trick, response);
    if (const auto revision = after("/api/models/org/model/revision/")) return send_listing(hub, *revision, response);
    if (const auto revision = after("/api/datasets/org/rows/revision/")) return send_listing(hub, *revision, response);
    for (const char* repository : {"/api/models/org/model", "/api/datasets/org/rows"}) {
      if (hub.page_size > 0 && request.path == repository + ("/tree/" + hub.commit))
        return send_tree(hub, request, response);
    }
    auto file = after("/org/model/resolve/" + hub.commit + "/");
    if (!file) file = after("/datasets/org/rows/resolve/" + hub.commit + "/");
    if (!file) return send_not_found("RepoNotFound", response);
    if (!hub.files.contains(*file)) return send_not_found("EntryNotFound", response);
    if (file->ends_with(".safetensors")) {
      response.set_header("X-Linked-ETag", fmt::format("\"{}\"", hub.blob_id(*file)));
      response.set_header("X-Linked-Size", std::to_string(hub.files.at(*file).size()));
      return response.set_redirect(ports[1].address + "/store/" + *file + "?signature=signed");
    }
    response.set_header("ETag", fmt::format("W/\"{}\"", hub.blob_id(*file)));
    send_file(hub.files.at(*file), trick, response);
  }

  static void send_listing(const HubServer& hub, const std::string& revision, httplib::Response& response) {
    if (revision != "main" && revision != "refs/pr/1" && revision != hub.commit) {
      return send_not_found("RevisionNotFound", response);
    }
    Json listing = {{"sha", hub.commit}, {"siblings", Json::array()}};
    // The hub cuts this list short for a large repository.
    for (const auto& [name, content] : hub.files) {
      if (hub.page_size == 0 || listing["siblings"].size() < hub.page_size)
        listing["siblings"].push_back({{"rfilename", name}});
    }
    response.set_content(listing.dump(), "application/json");
  }

  static void send_tree(const HubServer& hub, const httplib::Request& request, httplib::Response& response) {
    const size_t first = request.has_param("cursor") ? std::stoul(request.get_param_value("cursor")) : 0;
    Json page = Json::array({{{"type", "directory"}, {"path", "folder.jsonl"}}});
    for (auto file = std::next(hub.files.begin(), static_cast<int>(first)); file != hub.files.end(); ++file) {
      if (page.size() > hub.page_size) {
        response.set_header("Link", fmt::format(R"(<{}{}?recursive=true&cursor={}>; rel="next")", hub.endpoint(),
                                                request.path, first + hub.page_size));
        break;
      }
      const auto& [name, content] = *file;
      Json item = {{"type", "file"}, {"path", name}, {"size", content.size()}, {"oid", hub.blob_id(name)}};
      if (name.ends_with(".safetensors"))
        item.update({{"oid", std::string(40, 'f')}, {"lfs", {{"oid", hub.blob_id(name)}}}});
      page.push_back(item);
    }
    response.set_content(page.dump(), "application/json");
  }

  std::mutex mutex;
  std::vector<SeenRequest> seen;
  std::atomic<bool> stopping = false;
  std::array<Port, 2> ports;
};

HubServer::HubServer() : parts_(std::make_unique<Parts>()) {
  for (Parts::Port& port : parts_->ports) {
    port.server.Get(".*", [this](const auto& request, auto& response) { parts_->answer(*this, request, response); });
    port.server.set_tcp_nodelay(true);
    port.address = fmt::format("http://127.0.0.1:{}", port.server.bind_to_any_port("127.0.0.1"));
    port.listener = std::jthread([&port] { port.server.listen_after_bind(); });
    port.server.wait_until_ready();
  }
}

HubServer::~HubServer() { stop(); }

void HubServer::stop() {
  if (parts_->stopping.exchange(true)) return;
  parts_->stopping.notify_all();
  for (Parts::Port& port : parts_->ports) {
    port.server.stop();
    port.listener.join();
  }
}

std::string HubServer::endpoint() const { return parts_->ports[0].address; }

std::string HubServer::blob_id(const std::string& file) const {
  const std::string& content = files.at(file);
  const bool large = file.ends_with(".safetensors");
  Digest digest(large ? Digest::Kind::sha256 : Digest::Kind::sha1);
  if (!large) digest.add("blob " + std::to_string(content.size()) + '\0');
  digest.add(content);
  return std::move(digest).finish();
}

std::vector<SeenRequest> HubServer::take_requests() {
  const std::scoped_lock lock(parts_->mutex);
  return std::exchange(parts_->seen, {});
}

}  // namespace burnish::testing
