// From a file's bytes to each method's examples.

#include "core/parallel.h"
#include "data/examples/preference_row.h"
#include "data/examples/prompts.h"
#include "data/examples/sft_example.h"
#include "fuzz/target.h"

namespace burnish::testing {

void fuzz(std::string_view input) {
  static const Formatter formatter(golden_path("models/tokenizer"), {});
  limit_cores(1);
  const std::string_view name = take_name(input);
  const TempFolder folder;
  const Path file = folder / (name == "rows.csv" || name == "rows.txt" ? name : "rows.jsonl");
  write_quickly(file, input);

  RowStream rows({.name = file, .files = {file}, .bad_rows = BadRows::skip});
  rows.convert(
      [&](const Json& row, int64_t line) -> Row {
        if (line % 4 == 0) return {make_prompt(row, {}, formatter)};
        if (line % 4 == 1) return make_sft_example(row, line, {.assistant_only_loss = line > 4}, formatter).examples;
        return make_preference_row(row, line, line % 4 == 2 ? PreferenceForm::pairs : PreferenceForm::labelled,
                                   formatter)
            .examples;
      },
      [&](const Row& row) { rows.add(row); });
  const Rows stored = rows.finish().rows;
  require(stored.filtered([](const Row&) { return true; }).summary().fingerprint == stored.summary().fingerprint,
          "rows are read back as they were written");
}

}  // namespace burnish::testing
