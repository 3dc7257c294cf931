#include "data/replies/marked_text.h"

#include "core/strings.h"
#include "data/forms/conversation.h"
#include "text/response_template.h"

namespace burnish {

MarkedText::MarkedText(Tokenizer tokenizer, const std::string& template_source) : tokenizer_(std::move(tokenizer)) {
  for (TokenId id = 0; id < tokenizer_.size(); ++id) {
    if (!tokenizer_.is_added(id)) continue;
    const std::string token = tokenizer_.token(id);
    const bool is_written = template_source.find(token) != npos || token == think_tag || token == end_think_tag;
    if (tokenizer_.is_special(id) || (is_written && !trimmed(token).empty())) controls_.push_back(id);
  }
}

bool MarkedText::is_control(TokenId id) const { return std::ranges::binary_search(controls_, id); }

std::string MarkedText::mark(std::string text) const {
  const auto [ids, spans] = tokenizer_.encode_with_spans(text, Specials::without);
  for (size_t i = ids.size(); i-- > 0;) {
    if (!is_control(ids[i])) continue;
    // It may have taken white space along, and the token for unknown text is not spelled at all.
    const size_t at = std::string_view(text).substr(0, spans[i].end).find(tokenizer_.token(ids[i]), spans[i].begin);
    if (at != npos) text.insert(at + utf8_length(std::string_view(text).substr(at)), text_mark);
  }
  return text;
}

std::string MarkedText::decode(std::span<const TokenId> tokens) const {
  std::string text;
  for (auto from = tokens.begin(); from != tokens.end();) {
    auto to = std::find_if(from, tokens.end(), [&](TokenId id) { return is_control(id); });
    const std::span<const TokenId> control(from - (from == tokens.begin() ? 0 : 1), from);
    text += mark(tokenizer_.decode_after(control, {from, to}, Specials::with));
    if (to != tokens.end()) text += tokenizer_.token(*to++);
    from = to;
  }
  return text;
}

std::vector<TokenId> MarkedText::encode(std::string_view marked) const {
  std::string text;
  std::vector<ByteSpan> spelled;
  for (size_t at = 0; (at = marked.find(text_mark)) != npos; marked.remove_prefix(at + text_mark.size())) {
    text += marked.substr(0, at);
    if (!text.empty()) spelled.push_back({text.size() - 1, text.size()});
  }
  return tokenizer_.encode(text.append(marked), Specials::without, {controls_, spelled});
}

}  // namespace burnish
