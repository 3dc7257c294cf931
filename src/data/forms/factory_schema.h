#pragma once

#include <map>
#include <string>
#include <vector>

#include "data/forms/row_schema.h"

namespace burnish {

/// How an entry of LLaMA-Factory's dataset_info.json says that a set's rows are written.
class FactorySchema final : public RowSchema {
 public:
  /// Reads "formatting", "columns", "tags" and "take". Throws InputError for one that cannot be used.
  explicit FactorySchema(const Json& entry);

  [[nodiscard]] std::vector<std::string> columns() const override;
  /// Gives "messages", those with "chosen" and "rejected", or "text".
  [[nodiscard]] Json translate(const Json& row) const override;

 private:
  enum class Take { answers, prompt, text };

  /// The value of the column with this purpose; null when there is none.
  [[nodiscard]] const Json& cell(const Json& row, const char* purpose) const;
  [[nodiscard]] std::string text(const Json& row, const char* purpose) const;
  [[nodiscard]] Json alpaca_turns(const Json& row) const;
  [[nodiscard]] Json sharegpt_turns(const Json& row, std::string& system) const;
  [[nodiscard]] Json sharegpt_turn(const Json& turn, bool is_answer) const;
  [[nodiscard]] Json answer(const Json& row, const char* purpose) const;

  bool is_alpaca_;
  /// ShareGPT's form, with calls in "tool_calls" and a turn for each result.
  bool is_openai_;
  Take take_ = Take::answers;
  /// The names of the set's columns by their purpose, and ShareGPT's tags likewise.
  std::map<std::string, std::string> columns_;
  std::map<std::string, std::string> tags_;
  /// Whether "input" is read only because it is usual, so that a set may lack it.
  bool guesses_query_ = false;
};

}  // namespace burnish
