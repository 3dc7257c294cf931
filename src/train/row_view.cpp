#include "train/row_view.h"

#include <algorithm>

#include <fmt/format.h>

#include "core/strings.h"
#include "io/formats/json.h"

namespace burnish {
namespace {

Json as_json(const Row& row) {
  std::vector<TokenId> tokens;
  std::vector<int> mask;
  std::vector<int64_t> lengths;
  for (const Example& example : row) {
    tokens.insert(tokens.end(), example.tokens.begin(), example.tokens.end());
    mask.insert(mask.end(), example.is_target.begin(), example.is_target.end());
    lengths.push_back(example.length());
  }
  Json json = {{"input_ids", tokens}, {"loss_mask", mask}};
  if (!row[0].side_input.empty()) json["encoder_input_ids"] = row[0].side_input.tokens;
  if (row.size() > 1) json["seq_lengths"] = lengths;
  return json;
}

Json as_json(const Row& row, RowKind kind) {
  Json json =
      kind == RowKind::pair ? Json{{"chosen", as_json({row[0]})}, {"rejected", as_json({row[1]})}} : as_json(row);
  if (row[0].margin != 0) json["margin"] = row[0].margin;
  if (kind == RowKind::labelled) json["label"] = row[0].desirable;
  return json;
}

std::string role_of(const Row& row, const Example& example, RowKind kind) {
  if (kind == RowKind::plain) return "";
  if (kind == RowKind::labelled) return example.desirable ? ", desirable" : ", undesirable";
  if (&example != row.data()) return ", rejected";
  return example.margin == 0 ? ", chosen" : fmt::format(", chosen by {}", example.margin);
}

std::string marked_text(const Example& example, const Tokenizer& tokenizer, bool in_colour) {
  const std::string whole = tokenizer.decode(example.tokens, Specials::with);
  std::string text;
  size_t shown = 0;
  for (size_t end = 1; end <= example.tokens.size(); ++end) {
    const bool is_target = example.is_target[end - 1] != 0;
    if (end < example.tokens.size() && (example.is_target[end] != 0) == is_target) continue;
    // A run of tokens decodes differently by itself, so its end is found from everything up to there.
    const std::string so_far = tokenizer.decode(std::span(example.tokens).first(end), Specials::with);
    size_t cut = std::ranges::mismatch(whole, so_far).in1 - whole.begin();
    while (cut > shown && cut < whole.size() && utf8_length(std::string_view(whole).substr(cut)) == 0) --cut;
    cut = std::max(cut, shown);
    const std::string run = printable(std::string_view(whole).substr(shown, cut - shown));
    text += !is_target ? run : in_colour ? fmt::format("\x1b[32m{}\x1b[0m", run) : fmt::format("⟦{}⟧", run);
    shown = cut;
  }
  return text;
}

}  // namespace

void show_rows(const Dataset& data, RowKind kind, const Tokenizer& tokenizer, const Invocation& call) {
  const bool in_colour = call.console.results().has_colour;
  for (int64_t i = 0; i < data.rows.size(); ++i) {
    const Row row = data.rows[i];
    if (call.json) {
      call.console.result(to_line(as_json(row, kind)));
      continue;
    }
    for (const Example& example : row) {
      call.console.result(fmt::format(
          "── row {}, {}{}: {}, {} ──\n{}\n", i + 1, printable(data.origins.describe(example.line)),
          role_of(row, example, kind), counted(example.total_length(), "token"),
          counted(example.target_count(), "target"),
          (example.side_input.empty() ? ""
                                      : printable(tokenizer.decode(example.side_input.tokens, Specials::with)) + "\n") +
              marked_text(example, tokenizer, in_colour)));
    }
  }
  call.console.note(fmt::format("{} with {} and {}{}.", counted(std::ssize(data.rows), "row"),
                                counted(data.token_count(), "token"), counted(data.target_count(), "target"),
                                call.json   ? ""
                                : in_colour ? ", which are green"
                                            : ", which are in ⟦brackets⟧"));
}

}  // namespace burnish
