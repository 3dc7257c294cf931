#pragma once

#include <vector>

#include "train/job.h"

namespace burnish {

/// The control tokens whose rows an adapter must train for the model to learn these rows: those that the job adds, and
/// those in the rows that the model has never learnt. An adapter that already trains some tokens keeps to those.
std::vector<int64_t> tokens_to_train(const ModelSpec& model_spec, const Formatter& formatter, const Dataset& rows);

/// Those that the adapter of a checkpoint trains.
std::vector<int64_t> tokens_trained_in(const Path& checkpoint);

/// Such as `"<|im_start|>", "<|im_end|>"`.
std::string list_tokens(const std::vector<int64_t>& tokens, const Tokenizer& tokenizer);

}  // namespace burnish
