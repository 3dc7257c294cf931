#pragma once

#include <string>
#include <vector>

#include "data/examples/formatter.h"
#include "engine/model_spec.h"
#include "sampler/sampling.h"

namespace burnish {

/// Has a completion end with the token that completes one of these texts, none of which is empty.
void stop_at(const std::vector<std::string>& texts, const Tokenizer& tokenizer, Sampling& sampling);

/// What ends a completion, besides the model's EOS and its template's end of turn.
struct StopOptions {
  std::vector<std::string> strings;
  std::vector<double> token_ids;

  void declare(OptionTable& table);

  /// Gives the sampling all its stops. Throws InputError for one that cannot occur.
  void apply(const ModelSpec& model, const Formatter& formatter, Sampling& sampling) const;
};

}  // namespace burnish
