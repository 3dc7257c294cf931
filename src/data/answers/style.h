#pragma once

#include <cstdint>
#include <string_view>

// How a completion is written, by the measures of open-r1's rewards.

namespace burnish::answers {

/// A quarter for each of the tags of a thought and of an answer that stands exactly once, on a line of its own.
double tag_share(std::string_view text);

/// A third for each mark of a step, such as "Step 2:", a list's item or "Finally,", up to 1.
double step_share(std::string_view text);

/// The share of its runs of `length` words that repeat an earlier one, whatever their case.
double repeated_share(std::string_view text, int64_t length);

}  // namespace burnish::answers
