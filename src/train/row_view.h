#pragma once

#include "data/dataset.h"
#include "text/tokenizer.h"
#include "train/command.h"

namespace burnish {

/// What the examples of a row are: packed ones, chosen and rejected, or one with a label.
enum class RowKind { plain, pair, labelled };

/// Prints each row: as its text with the targets marked, or as a line of JSON with "input_ids" and "loss_mask".
void show_rows(const Dataset& data, RowKind kind, const Tokenizer& tokenizer, const Invocation& call);

}  // namespace burnish
