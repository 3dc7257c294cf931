#include "io/hub/large_files.h"

#include <fmt/format.h>

#include "core/strings.h"
#include "io/files/digest.h"

namespace burnish {
namespace {

constexpr const char* lfs_type = "application/vnd.git-lfs+json";

[[noreturn]] void refuse_lfs_answer(const LargeFile& file) {
  throw Error(fmt::format("the hub's instructions for uploading {} make no sense.", file.path.string()),
              "Check HF_ENDPOINT, or upload with `hf upload`.");
}

std::string href_of(const Json& action) {
  const Json& href = member(action, "href");
  return href.is_string() ? href.get<std::string>() : "";
}

/// The addresses of the parts, which are under their numbers in the action's "header".
std::vector<std::string> part_urls(const Json& header) {
  std::map<int64_t, std::string> by_number;
  for (const auto& [key, url] : header.items()) {
    const bool is_number = !key.empty() && key.size() < 10 && key.find_first_not_of("0123456789") == npos;
    if (is_number && url.is_string()) by_number[std::stoll(key)] = url;
  }
  std::vector<std::string> urls;
  urls.reserve(by_number.size());
  for (const auto& [number, url] : by_number) urls.push_back(url);
  return urls;
}

class LfsUpload {
 public:
  LfsUpload(HubWriter& hub, const std::string& repository, const LargeFile& file, const DownloadProgress& progress)
      : hub_(hub),
        file_(file),
        input_(file.path),
        progress_(progress),
        doing_("uploading " + file.path.filename().string()) {
    Digest name(Digest::Kind::sha256);
    name.add(to_line({hub.settings().endpoint, repository, file.sha256}));
    journal_ = hub.settings().cache / ".burnish-uploads" / std::move(name).finish();
  }

  void run(const Json& actions) {
    if (actions.is_null()) return forget();
    const Json& upload = member(actions, "upload");
    if (!has(member(upload, "header"), "chunk_size")) {
      put(href_of(upload), 0, file_.size);
    } else if (!resume()) {
      put_parts({{"upload", upload}, {"parts", Json::array()}});
    }
    if (has(actions, "verify"))
      hub_.send({.url = href_of(actions["verify"]), .body = to_line({{"oid", file_.sha256}, {"size", file_.size}})},
                doing_);
  }

 private:
  std::string put(const std::string& url, int64_t offset, int64_t size) {
    if (progress_) progress_(file_.path.filename().string(), offset, file_.size);
    return hub_.send({.url = url, .slice = {&input_, offset, size}}, doing_, {}, /*is_signed_url=*/true)
        .response.header("etag");
  }

  /// Whether an earlier upload could be finished. Its addresses may have expired.
  bool resume() {
    try {
      if (!exists(journal_)) return false;
      put_parts(read_json_object(journal_));
      return true;
    } catch (const TransientError&) {
      throw;
    } catch (const Error&) {
      forget();
      return false;
    }
  }

  void put_parts(Json state) {
    const Json header = member(member(state, "upload"), "header");
    const Json& given = member(header, "chunk_size");
    const int64_t chunk =
        std::strtoll((given.is_string() ? given.get<std::string>() : to_line(given)).c_str(), nullptr, 10);
    const std::vector<std::string> urls = part_urls(header);
    if (chunk <= 0 || std::ssize(urls) != (file_.size - 1) / chunk + 1 || !member(state, "parts").is_array())
      refuse_lfs_answer(file_);
    for (int64_t part = std::ssize(state["parts"]); part < std::ssize(urls); ++part) {
      const std::string tag = put(urls[part], part * chunk, std::min(chunk, file_.size - part * chunk));
      if (tag.empty()) refuse_lfs_answer(file_);
      state["parts"].push_back({{"partNumber", part + 1}, {"etag", tag}});
      remember(state);
    }
    hub_.send({.url = href_of(state["upload"]),
               .body = to_line({{"oid", file_.sha256}, {"parts", state["parts"]}}),
               .content_type = lfs_type,
               .accept = lfs_type},
              doing_, {}, /*is_signed_url=*/true);
    forget();
  }

  void remember(const Json& state) const {
    try {
      make_folder(journal_.parent_path());
      // The addresses are signed, and so let anyone write.
      permissions(journal_.parent_path(), std::filesystem::perms::owner_all);
      write_file(journal_, to_line(state));
    } catch (const std::runtime_error&) {
      // A cache that cannot be written only means that a cut upload starts this file again.
      forget();
    }
  }

  void forget() const {
    std::error_code missing;
    remove(journal_, missing);
  }

  HubWriter& hub_;
  const LargeFile& file_;
  InputFile input_;
  const DownloadProgress& progress_;
  std::string doing_;
  Path journal_;
};

}  // namespace

void upload_large_file(HubWriter& hub, const std::string& repository, const std::string& branch, const LargeFile& file,
                       const DownloadProgress& progress) {
  // One file at a time, since the addresses that the hub gives expire.
  const Json request = {{"operation", "upload"},
                        {"transfers", {"basic", "multipart"}},
                        {"objects", Json::array({{{"oid", file.sha256}, {"size", file.size}}})},
                        {"hash_algo", "sha256"},
                        {"ref", {{"name", branch}}}};
  const Json objects =
      member(hub.send({.url = fmt::format("{}/{}.git/info/lfs/objects/batch", hub.settings().endpoint, repository),
                       .body = to_line(request),
                       .content_type = lfs_type,
                       .accept = lfs_type},
                      "offering " + file.path.filename().string())
                 .body,
             "objects");
  if (!objects.is_array() || objects.size() != 1 || member(objects[0], "oid") != file.sha256) refuse_lfs_answer(file);
  if (has(objects[0], "error")) {
    throw InputError(fmt::format("the hub does not take {}: {}", file.path.string(),
                                 printable(to_line(member(objects[0]["error"], "message")).substr(0, 400))),
                     "Check the limits of your account on storage and on the size of a file.");
  }
  LfsUpload(hub, repository, file, progress).run(member(objects[0], "actions"));
  if (progress) progress(file.path.filename().string(), file.size, file.size);
}

}  // namespace burnish
