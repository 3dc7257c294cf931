#include "text/tokenizer/regex.h"

#include <algorithm>
#include <array>
#include <new>

#include <fmt/format.h>
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "core/error.h"
#include "core/strings.h"
#include "text/tokenizer/regex_dialect.h"
#include "text/tokenizer/unicode.h"

namespace burnish::tokenizer {
namespace {

template <class T>
std::unique_ptr<T, void (*)(T*)> owned(T* object, void (*release)(T*)) {
  if (object == nullptr) throw std::bad_alloc();
  return {object, release};
}

PCRE2_SPTR units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

std::string message_of(int error) {
  std::array<char, 256> message{};
  pcre2_get_error_message(error, reinterpret_cast<PCRE2_UCHAR*>(message.data()), message.size());
  return message.data();
}

/// One search after another in the same text.
class Search {
 public:
  Search(const pcre2_code* code, std::string_view text) : code_(code), text_(text) {}

  /// PCRE2's status for the first match from `start` on.
  int from(size_t start, uint32_t options = 0) {
    const int status = run(start, options, nullptr);
    if (status != PCRE2_ERROR_JIT_STACKLIMIT && status != PCRE2_ERROR_MATCHLIMIT) return status;
    // A very long match. The interpreter keeps its stack on the heap, and may take steps in proportion to the text.
    const auto context = owned(pcre2_match_context_create(nullptr), pcre2_match_context_free);
    const auto limit = static_cast<uint32_t>(std::min<size_t>(10'000'000 + 16 * text_.size(), UINT32_MAX));
    pcre2_set_match_limit(context.get(), limit);
    pcre2_set_depth_limit(context.get(), limit);
    return run(start, options | PCRE2_NO_JIT, context.get());
  }

  [[nodiscard]] ByteSpan match() const {
    const size_t* offsets = pcre2_get_ovector_pointer(data_.get());
    return {offsets[0], offsets[1]};
  }

  [[nodiscard]] std::map<std::string, std::string> named_groups() const {
    uint32_t count = 0;
    uint32_t stride = 0;
    PCRE2_SPTR entry = nullptr;
    pcre2_pattern_info(code_, PCRE2_INFO_NAMECOUNT, &count);
    pcre2_pattern_info(code_, PCRE2_INFO_NAMEENTRYSIZE, &stride);
    pcre2_pattern_info(code_, PCRE2_INFO_NAMETABLE, static_cast<void*>(&entry));
    std::map<std::string, std::string> groups;
    for (; count > 0; --count, entry += stride) {
      // An entry is the group's number in two bytes, and then its name.
      const size_t* span = pcre2_get_ovector_pointer(data_.get()) + 2 * (size_t{entry[0]} << 8 | entry[1]);
      if (span[0] != PCRE2_UNSET)
        groups[reinterpret_cast<const char*>(entry + 2)] = text_.substr(span[0], span[1] - span[0]);
    }
    return groups;
  }

 private:
  int run(size_t start, uint32_t options, pcre2_match_context* context) {
    return pcre2_match(code_, units(text_), text_.size(), start, options | PCRE2_NO_UTF_CHECK, data_.get(), context);
  }

  const pcre2_code* code_;
  std::string_view text_;
  std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> data_ =
      owned(pcre2_match_data_create_from_pattern(code_, nullptr), pcre2_match_data_free);
};

}  // namespace

Regex::Regex(std::string_view pattern) : pattern_(pattern) {
  compile(oniguruma_to_pcre2(pattern), PCRE2_MULTILINE | PCRE2_ALT_EXTENDED_CLASS);
}

Regex Regex::perl(std::string_view pattern) {
  Regex regex;
  regex.pattern_ = pattern;
  regex.compile(pattern, PCRE2_DOTALL);
  return regex;
}

bool Regex::occurs_in(std::string_view text) const { return Search(code_.get(), text).from(0) >= 0; }

std::optional<Regex::Match> Regex::search(std::string_view text, size_t start, bool is_whole) const {
  Search search(code_.get(), text);
  const int status = search.from(start, is_whole ? 0 : PCRE2_PARTIAL_HARD);
  if (status == PCRE2_ERROR_PARTIAL) return Match{search.match(), true};
  return status < 0 ? std::nullopt : std::optional(Match{search.match(), false, search.named_groups()});
}

void Regex::compile(std::string_view source, uint32_t options) {
  const auto context = owned(pcre2_compile_context_create(nullptr), pcre2_compile_context_free);
  pcre2_set_newline(context.get(), PCRE2_NEWLINE_LF);
  options |= PCRE2_UTF | PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C;
  int error = 0;
  size_t offset = 0;
  pcre2_code* code = pcre2_compile(units(source), source.size(), options, &error, &offset, context.get());
  if (code == nullptr) {
    throw InputError(fmt::format("the pattern {} cannot be used: {}.", in_quotes(pattern_), message_of(error)),
                     "Correct the pattern.");
  }
  code_.reset(code, pcre2_code_free);
  // Where the system forbids executable memory this fails, and matching falls back to the interpreter.
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
}

Regex Regex::literal(std::string_view text) {
  if (text.empty()) return Regex("");
  Regex regex;
  regex.pattern_ = text;
  return regex;
}

void Regex::find_all(std::string_view text, std::vector<ByteSpan>& matches) const {
  matches.clear();
  if (text.empty()) return;
  if (!code_) {
    for (size_t at = text.find(pattern_); at != std::string_view::npos; at = text.find(pattern_, matches.back().end)) {
      matches.push_back({at, at + pattern_.size()});
    }
    return;
  }
  Search search(code_.get(), text);
  for (size_t start = 0; start <= text.size();) {
    const int status = search.from(start);
    if (status == PCRE2_ERROR_NOMATCH) return;
    if (status < 0) {
      throw InputError(
          fmt::format("the tokenizer's pattern {} fails on this text: {}.", in_quotes(pattern_), message_of(status)),
          "Shorten the text, or simplify the pattern.");
    }
    const ByteSpan match = search.match();
    // An empty match where the last one ended does not count.
    if (matches.empty() || match.end > matches.back().end) {
      matches.push_back(match);
      start = match.end;
    } else {
      start += start < text.size() ? character_at(text, start).length : 1;
    }
  }
}

}  // namespace burnish::tokenizer
