#pragma once

#include "io/formats/json.h"

namespace burnish {

constexpr const char* trainer_state_name = "trainer_state.json";

/// Writes transformers' TrainerState: these of its fields, and the lines of metrics.jsonl as its log_history.
void write_trainer_state(const Path& folder, const Json& fields);

}  // namespace burnish
