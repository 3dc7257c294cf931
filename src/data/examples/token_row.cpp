#include "data/examples/token_row.h"

#include <algorithm>

#include <fmt/format.h>

#include "core/strings.h"
#include "data/forms/row_fields.h"

namespace burnish {
namespace {

constexpr int64_t unscored_label = -100;

std::vector<int64_t> integers_at(const Json& row, std::string_view key) {
  constexpr std::string_view wanted = "a list of whole numbers";
  std::vector<int64_t> numbers;
  for (const Json& item : structured_field(row, key, Json::value_t::array, wanted)) {
    if (!item.is_number_integer() && !item.is_boolean()) throw wrong_field(row, key, wanted);
    numbers.push_back(item.is_boolean() ? static_cast<int64_t>(item.get<bool>()) : item.get<int64_t>());
  }
  return numbers;
}

/// A column with a number for each token, which is `usual` when the row lacks it.
std::vector<int64_t> per_token(const Json& row, std::string_view key, std::vector<int64_t> usual) {
  if (!has(row, key)) return usual;
  std::vector<int64_t> numbers = integers_at(row, key);
  if (numbers.size() == usual.size()) return numbers;
  throw InputError(fmt::format(R"({} has {} for the {} of "input_ids".)", in_quotes(key),
                               counted(std::ssize(numbers), "number"), counted(std::ssize(usual), "token")));
}

}  // namespace

Example read_token_row(const Json& row, const Tokenizer& tokenizer, bool masks_prompt) {
  const std::vector<int64_t> ids = integers_at(row, "input_ids");
  const std::vector<int64_t> ones(ids.size(), 1);
  const std::vector<int64_t> labels = per_token(row, "labels", ids);
  const std::vector<int64_t> seen = per_token(row, "attention_mask", ones);
  const std::vector<int64_t> answers = per_token(row, "assistant_masks", ones);
  const std::vector<int64_t> completion = masks_prompt ? per_token(row, "completion_mask", ones) : ones;
  const std::vector<int64_t> positions = per_token(row, "position_ids", ones);
  bool is_packed = integers_at(row, "seq_lengths").size() > 1;
  for (size_t at = 1; at < ids.size(); ++at)
    is_packed = is_packed || seen[at] > 1 || (seen[at] != 0 && seen[at - 1] != 0 && positions[at] < positions[at - 1]);
  if (is_packed) {
    throw InputError("the row has several examples packed into it.",
                     "Save one example in each row, and pass --packing.");
  }

  Example example;
  for (size_t at = 0; at < ids.size(); ++at) {
    if (seen[at] == 0) continue;
    if (ids[at] < 0 || ids[at] >= tokenizer.size()) {
      throw InputError(
          fmt::format(R"("input_ids" has {}, but the tokenizer has {}.)", ids[at], counted(tokenizer.size(), "token")),
          "Tokenise the rows with this model's tokenizer, or name theirs in tokenizer_name_or_path.");
    }
    if (labels[at] != ids[at] && labels[at] != unscored_label) {
      throw InputError(
          fmt::format(R"("labels" has {} at place {}, where "input_ids" has {}.)", labels[at], at, ids[at]),
          "A label is its own token, or -100. Do not shift the labels, since training does that.");
    }
    example.tokens.push_back(static_cast<TokenId>(ids[at]));
    example.is_target.push_back(labels[at] != unscored_label && answers[at] != 0 && completion[at] != 0 ? 1 : 0);
  }
  return example;
}

}  // namespace burnish
