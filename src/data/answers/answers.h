#pragma once

#include <string_view>

namespace burnish {

/// Whether a completion's final answer is that of a solution; docs/rewards.md has the rules. An answer is read as a
/// whole or not at all, and thoughts are not read. Both texts are valid UTF-8. `ended` is false for a completion that
/// was cut off, whose last number is then no answer unless its last sentence is finished.
bool same_final_answer(std::string_view completion, std::string_view solution, bool ended = true);

}  // namespace burnish
