#pragma once

#include "report/sinks/sink.h"

namespace burnish {

/// Logs through the user's own client, in a Python worker.
std::unique_ptr<Sink> wandb_sink(const RunFacts& facts, const std::stop_token& stop);

}  // namespace burnish
