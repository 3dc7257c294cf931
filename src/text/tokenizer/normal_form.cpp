#include "text/tokenizer/normal_form.h"

#include <algorithm>
#include <array>
#include <optional>

#include <utf8proc.h>

#include "text/tokenizer/unicode.h"

namespace burnish::tokenizer {
namespace {

/// No character below it is a combining mark or the second half of a composition.
constexpr char32_t first_mark = 0x300;

/// utf8proc normalises whole strings and loses the origins, so only its tables are used.
struct Decomposed {
  std::vector<char32_t> codes;
  std::vector<ByteSpan> origins;
};

int combining_class(char32_t code) {
  if (code < first_mark) return 0;
  const int value = utf8proc_get_property(static_cast<utf8proc_int32_t>(code))->combining_class;
  return value == 0 || is_recent(code) ? 0 : value;
}

Decomposed decompose(const AlignedText& text, bool compatibility) {
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (compatibility ? UTF8PROC_COMPAT : 0));
  Decomposed result;
  for (size_t at = 0; at < text.size();) {
    const auto [code, length] = character_at(text.bytes(), at);
    std::array<utf8proc_int32_t, 18> parts{static_cast<utf8proc_int32_t>(code)};  // U+FDFA has the most.
    const bool whole = code < 0x80 || is_recent(code);
    const auto count = whole ? 1 : utf8proc_decompose_char(parts[0], parts.data(), parts.size(), options, nullptr);
    result.codes.insert(result.codes.end(), parts.begin(), parts.begin() + count);
    result.origins.resize(result.codes.size(), text.origin({at, at + length}));
    at += length;
  }
  return result;
}

/// The origins stay where they are, so that they never run backwards.
void sort_marks(std::vector<char32_t>& codes) {
  const auto is_starter = [](char32_t code) { return combining_class(code) == 0; };
  for (auto run = codes.begin(); run != codes.end();) {
    run = std::find_if_not(run, codes.end(), is_starter);
    const auto end = std::find_if(run, codes.end(), is_starter);
    if (end - run > 1) std::ranges::stable_sort(run, end, {}, combining_class);
    run = end;
  }
}

std::optional<char32_t> composition(char32_t starter, char32_t next) {
  if (next < first_mark) return std::nullopt;
  std::array pair{static_cast<utf8proc_int32_t>(starter), static_cast<utf8proc_int32_t>(next)};
  constexpr auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  if (utf8proc_normalize_utf32(pair.data(), 2, options) != 1 || is_recent(pair[0])) return std::nullopt;
  return pair[0];
}

void compose(Decomposed& text) {
  auto& [codes, origins] = text;
  size_t kept = 0;
  std::optional<size_t> starter;
  for (size_t i = 0; i < codes.size(); ++i) {
    const int order = combining_class(codes[i]);
    const bool reachable = starter && (*starter + 1 == kept || combining_class(codes[kept - 1]) < order);
    if (const auto composed = reachable ? composition(codes[*starter], codes[i]) : std::nullopt) {
      codes[*starter] = *composed;
      for (size_t j = *starter; j < kept; ++j) origins[j].end = origins[i].end;
      continue;
    }
    if (order == 0) starter = kept;
    codes[kept] = codes[i];
    origins[kept++] = origins[i];
  }
  codes.resize(kept);
  origins.resize(kept);
}

}  // namespace

void to_normal_form(AlignedText& text, NormalForm form) {
  if (std::ranges::all_of(text.bytes(), [](char byte) { return (byte & 0x80) == 0; })) return;
  Decomposed parts = decompose(text, form == NormalForm::nfkc || form == NormalForm::nfkd);
  sort_marks(parts.codes);
  if (form == NormalForm::nfc || form == NormalForm::nfkc) compose(parts);

  AlignedText result;
  result.reserve(text.size());
  for (size_t i = 0; i < parts.codes.size(); ++i) result.append(parts.codes[i], parts.origins[i]);
  text = std::move(result);
}

}  // namespace burnish::tokenizer
