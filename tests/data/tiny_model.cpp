#include "tiny_model.h"

namespace burnish::testing {

void TinyTokenizer::write(const Path& folder) const {
  Json vocabulary;
  for (char letter = 0; letter < 127; ++letter) vocabulary[std::string(1, letter)] = static_cast<int>(letter);
  vocabulary[" $"] = 127;

  Json added;
  Json processor = {{"type", "TemplateProcessing"}, {"pair", Json::array()}};
  for (const char* token : {"<s>", "</s>", "<turn>", "<end>"}) {
    const size_t id = vocabulary.size() + added.size();
    added.push_back({{"id", id}, {"content", token}, {"special", true}, {"normalized", false}});
    processor["special_tokens"][token] = {{"id", token}, {"ids", {id}}, {"tokens", {token}}};
  }
  for (const std::string& part : layout) {
    const bool is_text = part == "$A";
    processor["single"].push_back(
        {{is_text ? "Sequence" : "SpecialToken", {{"id", is_text ? "A" : part}, {"type_id", 0}}}});
  }

  make_folder(folder);
  write_json(folder / "tokenizer_config.json", config);
  write_json(folder / "tokenizer.json",
             {{"added_tokens", added},
              {"post_processor", processor},
              {"decoder", {{"type", "Fuse"}}},
              {"model", {{"type", "BPE"}, {"vocab", vocabulary}, {"merges", Json::parse(R"([[" ", "$"]])")}}}});
}

void RowsTest::set(const std::string& name, const std::string& value) {
  OptionTable table;
  format.declare(table);
  options.declare(table);
  table.apply({.name = name, .values = {value}});
}

Formatter RowsTest::formatter() const {
  if (!real_tokenizer) tiny.write(folder / "model");
  return {real_tokenizer.value_or(folder / "model"), format};
}

Dataset RowsTest::load(std::string_view lines) {
  options.splits.dataset_name = {folder.write("train.jsonl", lines)};
  return load_sft_data(options, formatter(), {0, Need::training}).train;
}

std::vector<std::string> RowsTest::show(const Dataset& dataset) const {
  const Tokenizer tokenizer = formatter().tokenizer();
  std::vector<std::string> rows;
  for (const Row& row : dataset.rows) {
    std::string& text = rows.emplace_back();
    for (const Example& example : row) {
      if (!text.empty()) text += '|';
      bool inside = false;
      for (int64_t at = 0; at < example.length(); ++at) {
        if (inside != (example.is_target[at] != 0)) text += (inside = !inside) ? '[' : ']';
        text += tokenizer.token(example.tokens[at]);
      }
      if (inside) text += ']';
    }
  }
  return rows;
}

std::string chat_line(const std::vector<std::string>& turns) {
  Json messages;
  for (const std::string& turn : turns) {
    messages.push_back({{"role", messages.size() % 2 == 0 ? "user" : "assistant"}, {"content", turn}});
  }
  return to_line({{"messages", messages}}) + "\n";
}

}  // namespace burnish::testing
