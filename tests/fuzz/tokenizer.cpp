// An input is several files of a tokenizer's folder, each after its name, with a form feed and a line break between.

#include "text/tokenizer.h"

#include <array>
#include <numeric>

#include "fuzz/target.h"
#include "text/tokenizer_config.h"

namespace burnish::testing {

void fuzz(std::string_view input) {
  constexpr std::array names = {
      "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "vocab.json",
      "merges.txt",     "tokenizer.model"};
  const TempFolder folder;
  while (!input.empty()) {
    const auto* name = std::ranges::find(names, take_name(input));
    const std::string_view content = input.substr(0, input.find("\f\n"));
    input.remove_prefix(std::min(content.size() + 2, input.size()));
    write_quickly(folder / (name == names.end() ? names[0] : *name), content);
  }

  const Tokenizer tokenizer = Tokenizer::load(folder.path());
  std::ignore = read_special_tokens(folder.path());
  constexpr std::string_view text = "<s> Ｈello,  wörld's 12345\n\t日本語 e\u0301 🙂</s><|endoftext|> ";
  const Encoding encoding = tokenizer.encode_with_spans(text, Specials::with);
  require(encoding.ids == tokenizer.encode(text, Specials::with), "spans do not change the ids");
  std::vector<TokenId> ids(300);
  std::iota(ids.begin(), ids.end(), 0);
  std::ignore = tokenizer.decode(ids, Specials::with) + tokenizer.decode(encoding.ids, Specials::without);
}

}  // namespace burnish::testing
