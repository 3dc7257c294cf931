#pragma once

#include <span>

#include "io/formats/json.h"

namespace burnish {

/// completions.jsonl: some of what an online method sampled, a line for each completion.
constexpr const char* completion_log_name = "completions.jsonl";

void append_completions(const Path& folder, int64_t step, std::span<const Json> lines);

/// Leaves the lines up to the step that a run is resumed after.
void drop_completions_after(const Path& folder, int64_t step);

}  // namespace burnish
