#include "io/hub/listing.h"

#include "core/error.h"
#include "io/formats/json.h"

namespace burnish {
namespace {

constexpr int64_t cache_format_version = 1;

bool is_hex(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::string text_at(const Json& object, std::string_view key) { return field<std::string>(object, key, ""); }

}  // namespace

bool is_commit(std::string_view revision) { return is_hex(revision, 40); }

bool is_hash(std::string_view id) { return is_hex(id, 40) || is_hex(id, 64); }

std::optional<Blob> TreeEntry::blob() const {
  const std::string& id = sha256.empty() ? git_id : sha256;
  return is_hash(id) && size >= 0 ? std::optional(Blob{id, size}) : std::nullopt;
}

void Listing::add_page(std::string_view page) {
  const Json items = parse_json(page, "the tree");
  if (!items.is_array()) throw InputError("the tree is no list.");
  for (const Json& item : items) {
    const auto name = field<std::string>(item, "path");
    if (field<std::string>(item, "type") != "file" || !stays_inside(name)) continue;
    files[name] = {.size = field<int64_t>(item, "size", -1),
                   .git_id = text_at(item, "oid"),
                   .sha256 = has(item, "lfs") ? field<std::string>(item["lfs"], "oid", "hidden") : "",
                   .xet_hash = text_at(item, "xetHash")};
  }
}

std::string Listing::to_cache_file() const {
  // One Json of them all would take time by the square of their number.
  std::string members;
  for (const auto& [name, entry] : files) {
    Json json = {{"size", entry.size}, {"blob_id", entry.git_id}};
    if (!entry.sha256.empty()) json.update({{"lfs_sha256", entry.sha256}, {"lfs_size", entry.size}});
    if (!entry.xet_hash.empty()) json["xet_hash"] = entry.xet_hash;
    members += (members.empty() ? "\n" : ",\n") + to_line(name) + ": " + to_line(json);
  }
  return R"({"format_version": )" + std::to_string(cache_format_version) + R"(, "files": {)" + members + "\n}}\n";
}

std::optional<Listing> Listing::from_cache_file(const Path& file, const std::string& commit) {
  try {
    const Json json = parse_json(read_file(file), file.native());
    if (field<int64_t>(json, "format_version") != cache_format_version || !has(json, "files")) return std::nullopt;
    Listing listing{.commit = commit};
    for (const auto& [name, entry] : json["files"].items()) {
      if (!stays_inside(name)) continue;
      listing.files[name] = {field<int64_t>(entry, "size"), text_at(entry, "blob_id"), text_at(entry, "lfs_sha256"),
                             text_at(entry, "xet_hash")};
    }
    return listing;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace burnish
