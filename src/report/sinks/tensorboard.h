#pragma once

#include "report/sinks/sink.h"

namespace burnish {

std::unique_ptr<Sink> tensorboard_sink(const RunFacts& facts, const std::stop_token& stop);

}  // namespace burnish
