#pragma once

#include <string_view>

namespace burnish {

/// Whether a completion's final answer is that of a solution. The final answer of a text is its last \boxed{}, else its
/// last <answer> element, else the rest of the line after its last "####". Without any, it is a solution's whole text;
/// and a completion's last number if the solution's is one, or else its last line. Numbers and fractions are compared
/// by value, and other text without spaces or case. No algebra is done.
bool same_final_answer(std::string_view completion, std::string_view solution);

}  // namespace burnish
