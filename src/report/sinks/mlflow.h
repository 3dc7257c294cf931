#pragma once

#include "report/sinks/sink.h"

namespace burnish {

/// Logs through the REST API of the server that MLFLOW_TRACKING_URI names.
std::unique_ptr<Sink> mlflow_sink(const RunFacts& facts, const std::stop_token& stop);

}  // namespace burnish
