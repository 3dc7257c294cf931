#include "train/stops.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "core/error.h"

namespace burnish {

void StopOptions::declare(OptionTable& table) {
  table
      .option("stop_strings", strings,
              "A completion also ends with the token that completes one of these texts. Each is one argument.")
      .alias("stop")
      .verbatim();
  table.option("stop_token_ids", token_ids, "Further tokens that end it.").alias("stop_token_id").at_least(0);
}

void StopOptions::apply(const ModelSpec& model, const Formatter& formatter, Sampling& sampling) const {
  sampling.stop_tokens = model.stop_tokens(formatter.stop_tokens());
  for (const double id : token_ids) {
    if (id != std::trunc(id) || id >= static_cast<double>(model.config.vocabulary)) {
      throw InputError(fmt::format("stop_token_ids has {}, which is no token of this model.", id),
                       fmt::format("Give whole numbers below {}.", model.config.vocabulary));
    }
    sampling.stop_tokens.push_back(static_cast<TokenId>(id));
  }
  if (std::ranges::any_of(strings, &std::string::empty))
    throw InputError("stop_strings has an empty text.", "Remove it.");
  stop_at(strings, formatter.tokenizer(), sampling);
}

void stop_at(const std::vector<std::string>& texts, const Tokenizer& tokenizer, Sampling& sampling) {
  if (texts.empty()) return;
  // A token has at least one byte. A few more tokens settle how the first of those is decoded.
  const size_t reach = std::ranges::max(texts, {}, &std::string::size).size() + 4;
  sampling.ends = [texts, reach, tokenizer](std::span<const TokenId> completion) {
    const std::string tail = tokenizer.decode(completion.last(std::min(reach, completion.size())), Specials::with);
    return std::ranges::any_of(texts, [&](const std::string& text) { return tail.find(text) != std::string::npos; });
  };
}

}  // namespace burnish
