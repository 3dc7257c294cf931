#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/loading/builder.h"

// What an adapter does to the vocabulary: it may train the rows of some tokens, and it may have resized the tables.

namespace burnish {

/// Gives the config the vocabulary that the adapter and `files.least_vocabulary` need, and notes in `tuning` which
/// tables the adapter's file holds.
void settle_vocabulary(const ModelFiles& files, DecoderConfig& config, Tuning& tuning);

/// Has the adapter train these tokens' rows in the embedding and in the head, unless it trains that module in another
/// way. Throws InputError when a token that is new could not be saved.
void train_tokens(const std::vector<int64_t>& tokens, const DecoderConfig& config, Tuning& tuning);

}  // namespace burnish
