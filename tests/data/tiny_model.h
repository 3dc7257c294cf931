#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "data/examples/formatter.h"
#include "data/examples/sft_data.h"
#include "io/formats/json.h"
#include "support/files.h"

namespace burnish::testing {

/// Writes `<turn>ROLE:CONTENT<end>` and a line break for each message, after any tools and a variable `mood`.
constexpr std::string_view tiny_template =
    "{% if tools is not none %}{{ tools | tojson }}{% endif %}{{ mood }}"
    "{% for message in messages %}{{ '<turn>' + message.role + ':' + message.content + '<end>\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}<turn>assistant:{% endif %}";

/// A tokenizer with a token for each ASCII character, the merge " $", and <s>, </s>, <turn> and <end>.
struct TinyTokenizer {
  /// What it makes of a text "$A".
  std::vector<std::string> layout = {"$A"};
  Json config = {{"bos_token", "<s>"}, {"eos_token", "</s>"}, {"chat_template", tiny_template}};

  void write(const Path& folder) const;
};

/// A tokenizer, a data file and options, for tests that go from rows to tokens.
class RowsTest : public ::testing::Test {
 protected:
  /// Applies options as a user writes them.
  virtual void set(const std::string& name, const std::string& value);
  [[nodiscard]] Formatter formatter() const;
  /// Loads these lines as train.jsonl.
  virtual Dataset load(std::string_view lines);
  /// The rows as text, with runs of targets in brackets and "|" between packed examples.
  [[nodiscard]] std::vector<std::string> show(const Dataset& dataset) const;
  std::vector<std::string> show(std::string_view lines) { return show(load(lines)); }

  TempFolder folder;
  TinyTokenizer tiny;
  /// A real tokenizer's folder, to use in place of the tiny one.
  std::optional<Path> real_tokenizer;
  FormatOptions format;
  SftDataOptions options;
};

/// A line with "messages" that are in turn the user's and the assistant's.
std::string chat_line(const std::vector<std::string>& turns);

inline std::vector<Row> listed(const Rows& rows) {
  std::vector<Row> all;
  for (Row row : rows) all.push_back(std::move(row));
  return all;
}

}  // namespace burnish::testing
