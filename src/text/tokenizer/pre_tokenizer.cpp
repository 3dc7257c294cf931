#include "text/tokenizer/pre_tokenizer.h"

#include "text/tokenizer/normalizer.h"
#include "text/tokenizer/spec.h"
#include "text/tokenizer/unicode.h"

namespace burnish::tokenizer {
namespace {

using SplittingStep = std::function<void(Words&)>;

/// Replaces its second argument with the delimiters in a word.
using Finder = std::function<void(std::string_view, std::vector<ByteSpan>&)>;

/// What becomes of a delimiter.
enum class Behavior { removed, isolated, merged_with_previous, merged_with_next, contiguous };

constexpr std::string_view gpt2_words = R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
constexpr std::string_view words_and_signs = R"([\w\p{Join_Control}]+|[^\w\p{Join_Control}\s]+)";

Behavior behavior_named(const std::string& name) {
  if (name == "Removed") return Behavior::removed;
  if (name == "Isolated") return Behavior::isolated;
  if (name == "MergedWithPrevious") return Behavior::merged_with_previous;
  if (name == "MergedWithNext") return Behavior::merged_with_next;
  if (name == "Contiguous") return Behavior::contiguous;
  refuse("split behavior", name);
}

/// Whether a stretch of a word stays joined to the one before it, given which of the two are delimiters.
bool joins(Behavior behavior, bool previous, bool current) {
  if (behavior == Behavior::merged_with_previous) return !previous && current;
  if (behavior == Behavior::merged_with_next) return previous && !current;
  return behavior == Behavior::contiguous && previous == current;
}

Finder matches_of(Regex pattern) {
  return [pattern = std::move(pattern)](std::string_view word, std::vector<ByteSpan>& found) {
    pattern.find_all(word, found);
  };
}

Finder characters_that(bool (*holds)(char32_t)) {
  return [holds](std::string_view word, std::vector<ByteSpan>& found) {
    found.clear();
    for (size_t at = 0; at < word.size();) {
      const auto [code, length] = character_at(word, at);
      if (holds(code)) found.push_back({at, at + length});
      at += length;
    }
  };
}

/// With `invert`, the delimiters are what lies between the finds.
SplittingStep split(Finder find, Behavior behavior, bool invert = false) {
  return [find = std::move(find), behavior, invert](Words& words) {
    std::vector<ByteSpan> result;
    std::vector<ByteSpan> found;
    for (const ByteSpan word : words.spans) {
      const size_t first = result.size();
      size_t done = word.begin;
      bool previous = false;
      const auto advance_to = [&](size_t end, bool is_delimiter) {
        if (result.size() > first && joins(behavior, previous, is_delimiter)) {
          result.back().end = end;
        } else if (!is_delimiter || behavior != Behavior::removed) {
          result.push_back({done, end});
        }
        previous = is_delimiter;
        done = end;
      };
      find(part(words.text.bytes(), word), found);
      for (const ByteSpan match : found) {
        if (done < word.begin + match.begin) advance_to(word.begin + match.begin, invert);
        advance_to(word.begin + match.end, !invert);
      }
      if (done < word.end) advance_to(word.end, invert);
    }
    std::erase_if(result, [](ByteSpan span) { return span.begin == span.end; });
    words.spans = std::move(result);
  };
}

/// A step from a function that appends the new spelling of one word.
template <class Write>
SplittingStep respelling(Write write) {
  return [write = std::move(write)](Words& words) {
    AlignedText result;
    result.reserve(words.text.size() + words.text.size() / 2);
    for (ByteSpan& word : words.spans) {
      const size_t begin = result.size();
      write(result, words.text, word);
      word = {begin, result.size()};
    }
    words.text = std::move(result);
  };
}

void append_after_space(AlignedText& result, const AlignedText& text, ByteSpan word) {
  if (text.bytes()[word.begin] != ' ') result.append(" ", text.origin({word.begin, word.begin + 1}));
  result.append(text, word);
}

std::vector<SplittingStep> byte_level_steps(const Json& spec) {
  std::vector<SplittingStep> steps;
  if (field<bool>(spec, "add_prefix_space")) steps.push_back(respelling(append_after_space));
  if (field(spec, "use_regex", true)) steps.push_back(split(matches_of(Regex(gpt2_words)), Behavior::isolated));
  steps.push_back(respelling(append_byte_letters));
  return steps;
}

std::vector<SplittingStep> metaspace(const Json& spec) {
  const std::string mark = character_field(spec, "replacement");
  const std::string scheme = prepend_scheme(spec);
  std::vector steps{respelling([mark, scheme](AlignedText& result, const AlignedText& text, ByteSpan word) {
    const std::string_view bytes = text.bytes().substr(0, word.end);
    const ByteSpan start = text.origin({word.begin, word.begin + 1});
    const bool marked = bytes[word.begin] == ' ' || part(bytes, word).starts_with(mark);
    if (!marked && (scheme == "always" || (scheme == "first" && start.begin == 0))) result.append(mark, start);
    size_t done = word.begin;
    for (size_t at = bytes.find(' ', done); at != std::string_view::npos; at = bytes.find(' ', done)) {
      result.append(text, {done, at});
      done = at + 1;
      result.append(mark, text.origin({at, done}));
    }
    result.append(text, {done, word.end});
  })};
  if (field(spec, "split", true)) steps.push_back(split(matches_of(Regex::literal(mark)), Behavior::merged_with_next));
  return steps;
}

SplittingStep white_space_split() { return split(characters_that(is_white_space), Behavior::removed); }

SplittingStep punctuation_split(const Json& spec) {
  return split(characters_that(is_punctuation), behavior_named(field<std::string>(spec, "behavior", "Isolated")));
}

std::vector<SplittingStep> make_steps(const Json& spec) {
  const auto type = field<std::string>(spec, "type");
  if (type == "ByteLevel") return byte_level_steps(spec);
  if (type == "Metaspace") return metaspace(spec);
  if (type == "Split") {
    return {split(matches_of(pattern_field(spec)), behavior_named(field<std::string>(spec, "behavior")),
                  field(spec, "invert", false))};
  }
  if (type == "Digits") {
    const bool individual = field<bool>(spec, "individual_digits");
    return {split(characters_that(is_number), individual ? Behavior::isolated : Behavior::contiguous)};
  }
  if (type == "Punctuation") return {punctuation_split(spec)};
  if (type == "Whitespace") return {split(matches_of(Regex(words_and_signs)), Behavior::removed, true)};
  if (type == "WhitespaceSplit") return {white_space_split()};
  if (type == "BertPreTokenizer") return {white_space_split(), punctuation_split(spec)};
  if (type == "CharDelimiterSplit") {
    return {split(matches_of(Regex::literal(character_field(spec, "delimiter"))), Behavior::removed)};
  }
  refuse("pre-tokenizer", type);
}

}  // namespace

PreTokenizer::PreTokenizer(const Json& spec) {
  for (const Json& step_spec : steps_of(spec, "pretokenizers")) {
    for (SplittingStep& step : make_steps(step_spec)) steps_.push_back(std::move(step));
  }
}

Words PreTokenizer::operator()(AlignedText text) const {
  const ByteSpan whole{0, text.size()};
  Words words{std::move(text), {whole}};
  for (const SplittingStep& step : steps_) step(words);
  return words;
}

}  // namespace burnish::tokenizer
