#pragma once

#include <span>

#include "report/page/run.h"

namespace burnish {

// Each is empty when no run has anything for it.

/// A chart for each metric, with all runs in it. Its evaluations share that chart.
Html curves_section(std::span<const ShownRun> runs);
/// The plan against what was measured.
Html memory_section(std::span<const ShownRun> runs);
/// Previews, and sampled completions.
Html samples_section(std::span<const ShownRun> runs);
/// Those that differ between the runs, then those that were set, then the defaults.
Html options_section(std::span<const ShownRun> all);

/// The table and the verdicts of a comparison, and then its rows.
Html comparison_section(const Json& summary, std::span<const Json> answers);

/// A text, or a chat with each message on a line.
Html passage(const Json& value);

}  // namespace burnish
