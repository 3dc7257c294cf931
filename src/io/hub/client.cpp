#include "io/hub/client.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <regex>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "core/strings.h"
#include "io/formats/json.h"

namespace burnish {
namespace {

constexpr size_t max_listing_bytes = 64 << 20;
constexpr const char* check_endpoint = "Check HF_ENDPOINT, and whether a proxy or a sign-in page answers in its place.";

std::optional<int64_t> as_count(std::string_view text) {
  int64_t count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  return error == std::errc{} && end == text.end() && count >= 0 ? std::optional(count) : std::nullopt;
}

/// An entity tag without its quotes and its mark of weakness.
std::string bare_tag(std::string tag) {
  if (tag.starts_with("W/")) tag.erase(0, 2);
  std::erase(tag, '"');
  return tag;
}

/// Empty on the last page. Only the query is taken, since a mirror may pass on the hub's own address, and the token
/// must go to no other host than the endpoint.
std::string query_of_next_page(const HttpResponse& response) {
  static const std::regex next(R"(<([^>]*)>\s*;\s*rel\s*=\s*"?next\b)");
  const std::vector<std::string> links = response.captures("link", next);
  if (links.empty()) return "";
  const size_t query = links[0].find('?');
  if (query == std::string::npos) throw InputError("the next page has no query.");
  return links[0].substr(query);
}

}  // namespace

HubClient::HubClient(HubSettings settings, const Repository& repository, DownloadProgress progress)
    : settings_(std::move(settings)),
      repository_(repository.name),
      is_dataset_(repository.kind == Repository::Kind::dataset),
      path_((is_dataset_ ? "datasets/" : "") + repository_),
      cache_(settings_.cache, repository),
      retries_(settings_, repository_, std::move(progress)) {}

Listing HubClient::list(const std::string& revision) {
  if (auto cached = is_commit(revision) ? cache_.listing_of(revision) : std::nullopt) return std::move(*cached);
  std::string body;
  get("revision/" + url_encoded(revision), "revision " + in_quotes(revision), body);
  try {
    const Json json = parse_json(body, "the revision");
    Listing listing{.commit = field<std::string>(json, "sha")};
    if (!is_commit(listing.commit)) throw InputError("the revision has no commit.");
    if (auto cached = cache_.listing_of(listing.commit)) return std::move(*cached);
    if (read_tree(listing)) {
      cache_.record_listing(listing);
      return listing;
    }
    // Some mirrors have only these names, which the hub itself cuts short for a large repository.
    if (!has(json, "siblings")) throw InputError("the revision has no files.");
    for (const Json& sibling : json["siblings"]) {
      if (const auto name = field<std::string>(sibling, "rfilename"); stays_inside(name)) listing.files[name];
    }
    return listing;
  } catch (const InputError&) {
    throw Error(fmt::format("{} did not answer with the files of {}.", origin_of(settings_.endpoint), repository_),
                check_endpoint);
  }
}

bool HubClient::read_tree(Listing& listing) {
  std::set<std::string> asked;
  // The repository and the commit are known to exist, so a refusal is about the tree alone.
  const auto is_refusal = [](const HttpResponse& response) {
    return response.status == 401 || response.status == 403 || response.status == 404 || response.status == 501;
  };
  for (std::string query = "?recursive=true&expand=false"; !query.empty();) {
    if (!asked.insert(query).second) throw InputError("the pages of the tree go round.");
    std::string page;
    const HttpResponse response = get("tree/" + listing.commit + query, "list of files", page, is_refusal);
    if (!response.ok() && asked.size() == 1) return false;
    listing.add_page(page);
    query = query_of_next_page(response);
  }
  return true;
}

HttpResponse HubClient::get(const std::string& path, const std::string& subject, std::string& body,
                            const std::function<bool(const HttpResponse&)>& suffices) {
  const HttpRequest request{
      .url = fmt::format("{}/api/{}{}/{}", settings_.endpoint, is_dataset_ ? "" : "models/", path_, path),
      .receive =
          [&](const HttpResponse&, std::string_view bytes) {
            body += bytes;
            if (body.size() > max_listing_bytes) throw Error("the hub's list of files has no end.", check_endpoint);
          },
      .suffices = suffices};
  HttpResponse response;
  retries_.persist([&] {
    body.clear();
    response = send(request, subject);
  });
  return response;
}

Blob HubClient::blob_of(const std::string& commit, const std::string& file) {
  // The hub describes a large file in the redirect to its store, whose own tag is no hash of the content.
  const auto is_described = [](const HttpResponse& response) {
    return response.status < 400 && response.headers.contains("x-linked-etag") &&
           response.headers.contains("x-linked-size");
  };
  HttpResponse response;
  retries_.persist(
      [&] { response = send({.url = file_url(commit, file), .suffices = is_described}, in_quotes(file)); });

  const auto either = [&](std::string_view first, std::string_view second) {
    return response.header(response.headers.contains(first) ? first : second);
  };
  const std::string id = bare_tag(either("x-linked-etag", "etag"));
  const auto size = as_count(either("x-linked-size", "content-length"));
  if (!size || !is_hash(id)) {
    throw Error(
        fmt::format("{} gives no usable size and hash for {} of {}, so a download could not be checked.",
                    origin_of(settings_.endpoint), in_quotes(file), repository_),
        "Check HF_ENDPOINT. Or download the files with `hf download --local-dir FOLDER`, and name that folder.");
  }
  return {.id = id, .size = *size};
}

void HubClient::download(const std::string& commit, const std::string& file, const Blob& blob, PartialBlob& partial,
                         const std::function<void(int64_t)>& progress) {
  const auto damaged = [&](std::string_view how) {
    return TransientError(fmt::format("{} of {} arrived {}.", in_quotes(file), repository_, how),
                          "Try again, and if it stays so, check the proxy or mirror.");
  };
  const auto fetch_rest = [&] {
    bool started = false;
    const auto receive = [&](const HttpResponse& response, std::string_view bytes) {
      if (!std::exchange(started, true) && response.status != 206) partial.clear();
      if (std::cmp_greater(bytes.size(), blob.size - partial.size())) {
        partial.clear();
        throw damaged("longer than announced");
      }
      partial.append(bytes);
      progress(partial.size());
    };
    send({.url = file_url(commit, file), .first_byte = partial.size(), .receive = receive}, in_quotes(file));
  };

  int wrong_hashes = 0;
  retries_.persist(
      [&] {
        if (partial.size() > blob.size) partial.clear();
        if (partial.size() < blob.size) fetch_rest();
        if (partial.size() < blob.size) throw damaged("shorter than announced");
        if (partial.commit()) return;
        // The first time, the part from an earlier run may be to blame. After that, more gigabytes would not help.
        const TransientError error = damaged("with the wrong hash");
        if (++wrong_hashes == 2) throw Error(error.problem(), error.remedy());
        throw TransientError(error);
      },
      [&] { return partial.size(); });
}

std::string HubClient::file_url(const std::string& commit, const std::string& file) const {
  return fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, path_, commit, url_encoded(file, "/"));
}

HttpResponse HubClient::send(HttpRequest request, const std::string& subject) {
  request.bearer_token = settings_.token;
  request.timeout = settings_.timeout;
  HttpResponse response = http_.send(request);
  if (response.ok() || (request.suffices && request.suffices(response))) return response;
  if (response.status == 401 || response.status == 403 || response.status == 404) refuse(response, subject);

  const std::string problem = fmt::format("{} answers with status {} for {} of {}.", origin_of(settings_.endpoint),
                                          response.status, subject, repository_);
  retries_.throw_if_busy(response, problem);
  throw Error(problem, check_endpoint);
}

void HubClient::refuse(const HttpResponse& response, const std::string& subject) const {
  const std::string origin = origin_of(settings_.endpoint);
  const std::string code = response.header("x-error-code");
  const char* about_token =
      settings_.token.empty() ? "set HF_TOKEN to a token that may read it" : "check that your token may read it";
  const char* noun = is_dataset_ ? "data set" : "model";
  if (code == "GatedRepo") {
    throw InputError(fmt::format("{} is a gated {}, and you have no access.", repository_, noun),
                     fmt::format("Accept its terms at {}/{}, and {}.", origin, path_, about_token));
  }
  if (code == "RevisionNotFound" || code == "EntryNotFound") {
    throw InputError(fmt::format("{} has no {}.", repository_, subject),
                     fmt::format("See {}/{} for its branches, tags and files.", origin, path_));
  }
  // The hub does not tell strangers whether a private repository exists.
  throw InputError(fmt::format("{} is neither a folder nor a {} that {} lets you read (status {}).",
                               in_quotes(repository_), noun, origin, response.status),
                   fmt::format("Check the spelling. If the {} is private, {}.", noun, about_token));
}

}  // namespace burnish
