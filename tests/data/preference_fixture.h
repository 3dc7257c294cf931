#pragma once

#include "data/examples/preference_data.h"
#include "tiny_model.h"

namespace burnish::testing {

/// RowsTest for the rows of preference training.
class PreferenceTest : public RowsTest {
 protected:
  void set(const std::string& name, const std::string& value) override {
    OptionTable table;
    preference.declare(table);
    table.apply({.name = name, .values = {value}});
  }

  Splits splits(std::string_view lines, Need need) {
    preference.splits.dataset_name = {folder.write("train.jsonl", lines)};
    return load_preference_data(preference, formatter(), {0, need});
  }

  Dataset load(std::string_view lines) override { return splits(lines, Need::training).train; }

  PreferenceDataOptions preference;
};

inline std::string pair_line(const Json& prompt, const Json& chosen, const Json& rejected) {
  return to_line({{"prompt", prompt}, {"chosen", chosen}, {"rejected", rejected}}) + "\n";
}

inline std::string labelled_line(const Json& prompt, const Json& completion, const Json& label) {
  return to_line({{"prompt", prompt}, {"completion", completion}, {"label", label}}) + "\n";
}

}  // namespace burnish::testing
