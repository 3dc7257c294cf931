// Answers JSON lines about the tokenizer of a folder, for tools/parity/tokens.py.
//
//   {"text": "..."}                     ->  ids, ids with specials, spans, and the decoding with and without specials
//   {"ids": [...]}                      ->  their decoding with and without specials
//   {"time": ["...", ...]}              ->  seconds to load the tokenizer, and to encode these texts on one core
//   {"save": "FOLDER", "eos_token": "...", "chat_template": "..."}  ->  the special tokens of what was saved

#include <chrono>
#include <iostream>

#include "core/error.h"
#include "io/formats/json.h"
#include "text/tokenizer.h"
#include "text/tokenizer_config.h"

namespace burnish {
namespace {

template <class Work>
double seconds(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

Json decoded(const Tokenizer& tokenizer, const std::vector<TokenId>& ids) {
  return {{"decoded", tokenizer.decode(ids, Specials::with)}, {"plain", tokenizer.decode(ids, Specials::without)}};
}

Json encoded(const Tokenizer& tokenizer, const std::string& text) {
  const Encoding bare = tokenizer.encode_with_spans(text, Specials::without);
  const std::vector<TokenId> framed = tokenizer.encode(text, Specials::with);
  Json answer = decoded(tokenizer, framed);
  answer["ids"] = bare.ids;
  answer["framed"] = framed;
  Json& spans = answer["spans"] = Json::array();
  for (const ByteSpan span : bare.spans) spans.push_back({span.begin, span.end});
  return answer;
}

Json timed(const Path& folder, const std::vector<std::string>& texts) {
  Tokenizer tokenizer;
  const double load = seconds([&] { tokenizer = Tokenizer::load(folder); });
  size_t tokens = 0;
  const double encode = seconds([&] {
    for (const std::string& text : texts) tokens += tokenizer.encode(text, Specials::with).size();
  });
  return {{"load", load}, {"encode", encode}, {"tokens", tokens}};
}

Json saved(const Path& folder, const Json& request) {
  TokenizerChanges changes;
  if (has(request, "eos_token")) changes.special_tokens["eos_token"] = field<std::string>(request, "eos_token");
  if (has(request, "chat_template")) changes.chat_template = field<std::string>(request, "chat_template");
  const Path to = field<std::string>(request, "save");
  save_tokenizer(folder, to, changes);
  return read_special_tokens(to);
}

void serve(const Path& folder) {
  const Tokenizer tokenizer = Tokenizer::load(folder);
  const auto answer = [&](const Json& request) {
    if (has(request, "text")) return encoded(tokenizer, field<std::string>(request, "text"));
    if (has(request, "ids")) return decoded(tokenizer, request["ids"].get<std::vector<TokenId>>());
    if (has(request, "time")) return timed(folder, request["time"].get<std::vector<std::string>>());
    return saved(folder, request);
  };
  for (std::string line; std::getline(std::cin, line);) std::cout << to_line(answer(parse_json(line, "input"))) << '\n';
}

}  // namespace
}  // namespace burnish

int main(int count, char** arguments) {
  if (count != 2) {
    std::cerr << "usage: tokenize_probe FOLDER < REQUESTS\n";
    return 2;
  }
  std::ios::sync_with_stdio(false);
  try {
    burnish::serve(arguments[1]);
  } catch (const burnish::InputError& error) {
    std::cerr << "error: " << error.what() << '\n';
    return 2;
  }
}
