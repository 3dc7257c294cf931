#pragma once

#include "core/example.h"
#include "io/formats/json.h"
#include "text/tokenizer.h"

namespace burnish {

/// A row that is already "input_ids". As in TRL, "labels" of -100, "assistant_masks" and, if it `masks_prompt`,
/// "completion_mask" say what is no target. What "attention_mask" hides is padding, and is left out. Throws InputError
/// for a row that cannot be trained as it is written.
Example read_token_row(const Json& row, const Tokenizer& tokenizer, bool masks_prompt);

}  // namespace burnish
