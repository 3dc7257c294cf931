#include "io/hub/upload.h"

#include <utility>

#include <fmt/format.h>
#include <openssl/evp.h>

#include "core/strings.h"
#include "io/files/digest.h"
#include "io/hub/large_files.h"

namespace burnish {
namespace {

std::string in_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4 + 1, 0);
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(bytes.data()), static_cast<int>(bytes.size())));
  return text;
}

std::string git_hash_of(std::string_view content) {
  Digest digest(Digest::Kind::sha1);
  digest.add(fmt::format("blob {}{}", content.size(), '\0'));
  digest.add(content);
  return std::move(digest).finish();
}

std::string commit_line(const char* key, Json value) {
  return to_line({{"key", key}, {"value", std::move(value)}}) + "\n";
}

/// What the hub needs to say how it wants a file.
Json outline_of(const std::string& name, const Path& path) {
  const InputFile file(path);
  std::string sample(std::min<int64_t>(file.size(), 512), 0);
  file.read(0, std::as_writable_bytes(std::span(sample)));
  return {{"path", name}, {"sample", in_base64(sample)}, {"size", file.size()}};
}

}  // namespace

void check_repository_name(const std::string& name) {
  static const std::regex form(R"((\w([\w.-]*\w)?/)?\w([\w.-]{0,94}\w)?)");
  const bool has_run = name.find("--") != npos || name.find("..") != npos;
  if (name.size() < 200 && std::regex_match(name, form) && !has_run && !name.ends_with(".git")) return;
  throw InputError(fmt::format("{} is no name for a repository.", in_quotes(name)),
                   "Pass --hub_model_id NAME or OWNER/NAME, with letters, digits and single - _ . between them.");
}

HubRepository::HubRepository(const HubSettings& settings, std::string name, std::string branch,
                             std::optional<bool> is_private, DownloadProgress progress)
    : hub_(settings, name, progress),
      name_(std::move(name)),
      branch_(std::move(branch)),
      progress_(std::move(progress)) {
  check_repository_name(name_);
  if (settings.offline) throw InputError("HF_HUB_OFFLINE is set, so nothing can be uploaded.", "Unset it.");
  if (settings.token.empty())
    throw InputError("uploading needs a token, and there is none.",
                     "Set HF_TOKEN to one that may write, or run `hf auth login`.");
  if (name_.find('/') == npos) {
    const Json user =
        member(hub_.send({.url = settings.endpoint + "/api/whoami-v2"}, "asking whose the token is").body, "name");
    name_.insert(0, (user.is_string() ? user.get<std::string>() : "") + "/");
    check_repository_name(name_);
  }
  const auto describe_it = [&](std::initializer_list<int> expected) {
    return hub_.send({.url = fmt::format("{}/api/models/{}", settings.endpoint, name_)}, "looking for " + name_,
                     expected);
  };
  HubWriter::Answer found = describe_it({401, 404});
  const bool is_new = !found.response.ok();
  if (is_new) {
    create(is_private.value_or(true));
    found = describe_it({});
  }
  is_private_ = member(found.body, "private") == true;
  if (!is_private_ && is_private.value_or(is_new)) {
    throw InputError(fmt::format("{} is public, but should be private.", url()),
                     "Make it private in its settings, name another, or pass --hub_private_repo false.");
  }
  if (!hub_.send({.url = api("revision")}, "looking for the branch", {404}).response.ok())
    hub_.send({.url = api("branch"), .body = "{}"}, "making the branch", {409});
}

std::string HubRepository::api(std::string_view verb) const {
  return fmt::format("{}/api/models/{}/{}/{}", hub_.settings().endpoint, name_, verb, url_encoded(branch_));
}

void HubRepository::create(bool is_private) {
  const size_t slash = name_.find('/');
  const Json request = {{"name", name_.substr(slash + 1)},
                        {"organization", name_.substr(0, slash)},
                        {"visibility", is_private ? "private" : "public"}};
  hub_.send({.url = hub_.settings().endpoint + "/api/repos/create", .body = to_line(request)}, "creating " + name_,
            {409});
}

UploadResult HubRepository::upload(const UploadRequest& request) {
  std::vector<Path> paths;
  std::vector<Json> outlines;
  outlines.reserve(request.files.size());
  for (const auto& [name, path] : request.files) outlines.push_back(outline_of(name, paths.emplace_back(path)));
  const std::vector<std::string> hashes = hash_files(paths);

  UploadResult result;
  const auto lines_for = [&](size_t index, const Json& wish) -> std::string {
    const std::string name = outlines[index]["path"];
    if (member(wish, "path") != name)
      throw Error(fmt::format("the hub does not say how it wants {}.", name), "Check HF_ENDPOINT.");
    if (member(wish, "shouldIgnore") == true) {
      result.ignored.push_back(name);
      return "";
    }
    const LargeFile file{paths[index], hashes[index], outlines[index]["size"]};
    const Json& mode = member(wish, "uploadMode");
    if (mode != "regular" && mode != "lfs")
      throw InputError(fmt::format("{} takes large files only by Xet.", url()), "Upload with `hf upload`.");
    const bool is_large = mode == "lfs" && file.size > 0;
    const std::string content = is_large ? "" : read_file(file.path, max_vocabulary_bytes);
    if (member(wish, "oid") == (is_large ? file.sha256 : git_hash_of(content))) return "";
    result.changed.push_back(name);
    if (!is_large)
      return commit_line("file", {{"content", in_base64(content)}, {"path", name}, {"encoding", "base64"}});
    upload_large_file(hub_, name_, branch_, file, progress_);
    return commit_line("lfsFile", {{"path", name}, {"algo", "sha256"}, {"oid", file.sha256}, {"size", file.size}});
  };
  const auto missing_changes = [&] {
    constexpr size_t most = 256;
    result = {};
    std::string lines;
    for (size_t first = 0; first < outlines.size(); first += most) {
      const std::span some = std::span(outlines).subspan(first, std::min(most, outlines.size() - first));
      const Json asked = {{"files", std::vector(some.begin(), some.end())}};
      const Json wishes =
          member(hub_.send({.url = api("preupload"), .body = to_line(asked)}, "listing the files").body, "files");
      for (size_t i = 0; i < some.size(); ++i) {
        const auto wish =
            std::ranges::find_if(wishes, [&](const Json& one) { return member(one, "path") == some[i]["path"]; });
        lines += lines_for(first + i, wish == wishes.end() ? Json() : *wish);
      }
    }
    const Json there = member(hub_.send({.url = api("revision")}, "listing its files").body, "siblings");
    for (const Json& file : there) {
      const auto name = field<std::string>(file, "rfilename");
      if (request.files.contains(name) || !request.is_stale(name)) continue;
      lines += commit_line("deletedFile", {{"path", result.deleted.emplace_back(name)}});
    }
    return lines;
  };

  std::string lines = missing_changes();
  const UploadResult planned = result;
  std::string commit;
  bool is_retry = false;
  hub_.retries().persist([&] {
    // A commit whose answer was lost must not be made twice.
    if (std::exchange(is_retry, true)) lines = missing_changes();
    if (lines.empty()) return;
    const std::string header = commit_line("header", {{"summary", request.message}, {"description", ""}});
    commit = field<std::string>(hub_.send_once({.url = api("commit"),
                                                .body = header + lines,
                                                .content_type = "application/x-ndjson",
                                                .must_not_repeat = true},
                                               "committing")
                                    .body,
                                "commitOid");
  });
  result = planned;
  result.commit = commit;
  return result;
}

}  // namespace burnish
