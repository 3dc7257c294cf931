#include "train/checkpoints/checkpoint_sums.h"

#include <algorithm>
#include <ranges>

#include <fmt/format.h>

#include "core/error.h"
#include "io/files/digest.h"
#include "io/formats/json.h"
#include "report/metrics_log.h"

namespace burnish {
namespace {

/// A user may well edit the others, which are configs and the tokenizer.
bool is_read_by_resume(const std::string& name) {
  return name.find(".safetensors") != std::string::npos || name.starts_with("burnish_") ||
         name == MetricsLog::file_name;
}

/// Of every `stride`th of the files that `all` names, from the `first`.
Checksums hash_some(const Path& folder, const Checksums& all, size_t first, size_t stride) {
  std::vector<std::string> names;
  for (size_t i = 0; const std::string& name : std::views::keys(all)) {
    if (i++ % stride == first) names.push_back(name);
  }
  std::vector<Path> files(names.size());
  std::ranges::transform(names, files.begin(), [&](const std::string& name) { return folder / name; });
  Checksums some;
  for (size_t i = 0; std::string& hash : hash_files(files)) some[names[i++]] = std::move(hash);
  return some;
}

}  // namespace

void write_sums(const Path& checkpoint, const Group& ranks, bool is_shared) {
  Checksums all;
  if (ranks.rank() == 0) {
    for (const auto& entry : std::filesystem::recursive_directory_iterator(checkpoint)) {
      if (is_read_by_resume(entry.path().filename())) all[entry.path().lexically_relative(checkpoint)];
    }
  }
  all = Json::parse(ranks.all_gather_text(to_line(all))[0]).get<Checksums>();
  const Checksums mine = hash_some(checkpoint, all, ranks.rank(), is_shared ? ranks.size() : 1);
  for (const std::string& text : ranks.all_gather_text(to_line(mine))) {
    for (auto& [name, hash] : Json::parse(text).get<Checksums>()) all[name] = std::move(hash);
  }
  if (ranks.rank() == 0) write_checksums(checkpoint / checksums_name, all);
}

std::optional<std::string> find_damage(const Path& checkpoint, const Group& ranks, bool is_shared) {
  std::string mine;
  try {
    const Checksums saved = read_checksums(checkpoint / checksums_name);
    if (saved.empty()) mine = fmt::format("{}: is empty.", (checkpoint / checksums_name).string());
    for (const auto& [name, hash] :
         hash_some(checkpoint, saved, is_shared ? ranks.rank() : 0, is_shared ? ranks.size() : 1)) {
      if (mine.empty() && hash != saved.at(name))
        mine = fmt::format("{}: has changed since it was saved.", (checkpoint / name).string());
    }
  } catch (const InputError& error) {
    mine = error.problem();
  }
  for (const std::string& damage : ranks.all_gather_text(mine)) {
    if (!damage.empty()) return damage;
  }
  return std::nullopt;
}

}  // namespace burnish
