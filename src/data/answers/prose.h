#pragma once

#include "data/answers/tokens.h"

namespace burnish::answers {

/// The last number of a text, with all the mathematics that it is part of and its unit: the \frac{3}{4} of a sentence,
/// never just the 4. Empty where the sentence does not give it as its result, as in "It is not 7", "Is it 7?" and
/// "18 eggs in 7 days".
Tokens concluding_formula(Tokens text);

/// The last line that has anything.
Tokens last_line(Tokens text);

}  // namespace burnish::answers
