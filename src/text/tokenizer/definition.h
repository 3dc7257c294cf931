#pragma once

#include <memory>
#include <string>
#include <vector>

#include "io/formats/json.h"
#include "text/tokenizer/added_tokens.h"
#include "text/tokenizer/model.h"
#include "text/tokenizer/settings.h"

namespace burnish::tokenizer {

/// A tokenizer as its files define it, whichever files those are.
struct Definition {
  /// The file to name when one of its parts turns out to be wrong.
  Path file;
  std::unique_ptr<const Model> model;
  std::vector<AddedToken> added_tokens;
  /// "normalizer", "pre_tokenizer", "post_processor" and "decoder", as tokenizer.json spells them.
  Json stages = Json::object();
  /// Special tokens that go before and after a text, for the formats that name them instead of a post-processor.
  std::optional<std::string> first_token;
  std::optional<std::string> last_token;
};

/// From the first of the three formats below that the folder has.
Definition read_definition(const Path& folder);

/// The pipeline that tokenizer.json declares, with the tokens that only the configs add. Saved truncation and padding
/// are ignored.
Definition read_tokenizer_json(const Path& folder);

/// vocab.json and merges.txt, in the pipeline of the folder's tokenizer class.
Definition read_vocab_and_merges(const Path& folder, const Settings& settings);

/// tokenizer.model, run by libsentencepiece between the added tokens.
Definition read_sentence_piece(const Path& folder, const Settings& settings);

}  // namespace burnish::tokenizer
