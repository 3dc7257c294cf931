#pragma once

#include "text/tokenizer/aligned_text.h"

namespace burnish::tokenizer {

enum class NormalForm { nfc, nfd, nfkc, nfkd };

/// Unicode normalisation (UAX #15). A composed character stands for all that went into it.
void to_normal_form(AlignedText& text, NormalForm form);

}  // namespace burnish::tokenizer
