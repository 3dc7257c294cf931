#include "report/completion_log.h"

#include <fstream>

#include <fmt/format.h>

#include "core/error.h"

namespace burnish {

void append_completions(const Path& folder, int64_t step, std::span<const Json> lines) {
  if (lines.empty()) return;
  const Path path = folder / completion_log_name;
  std::ofstream file(path, std::ios::app);
  for (const Json& fields : lines) {
    Json line = {{"step", step}};
    line.update(fields);
    file << to_line(line) << '\n';
  }
  if (!file.flush())
    throw Error(fmt::format("{}: cannot be written.", path.string()), "Check the free space and the permissions.");
}

void drop_completions_after(const Path& folder, int64_t step) {
  std::ifstream file(folder / completion_log_name);
  if (!file) return;
  AtomicFile kept(folder / completion_log_name);
  for (std::string text; std::getline(file, text);) {
    // A kill may have cut the last line short.
    const Json line = Json::parse(text, nullptr, /*allow_exceptions=*/false);
    if (line.is_object() && line.value("step", Json()) <= Json(step)) kept.write(text + "\n");
  }
  kept.commit();
}

}  // namespace burnish
