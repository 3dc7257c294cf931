#pragma once

#include <functional>
#include <optional>

#include "io/formats/json.h"

namespace burnish {

/// What a report shows of a run besides its logs. No resume needs it. docs/watching.md lists its keys.
constexpr const char* run_record_name = "run.json";

/// An empty object when the folder has none, or a damaged one.
Json read_run_record(const Path& folder);
bool is_run_record(const Path& file);

/// A line of a log, if it is an object with a step. A kill may have cut the last one short.
std::optional<Json> parse_log_line(std::string_view text);
void for_each_log_line(const Path& file, const std::function<void(const Json&)>& use);

}  // namespace burnish
