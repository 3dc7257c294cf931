#include "export/gguf/word_splitters.h"

namespace burnish::gguf {
namespace {

std::vector<WordSplitter> make_word_splitters() {
  const std::string contractions = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
  const std::string lead = R"([^\r\n\p{L}\p{N}]?)";
  const std::string spaces = R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";
  const auto by_letters = [&](const std::string& digits) {
    return contractions + "|" + lead + R"(\p{L}+|)" + digits + R"(| ?[^\s\p{L}\p{N}]+[\r\n]*)" + spaces;
  };
  const auto by_case = [&](const std::string& ending, const std::string& digits) {
    const std::string upper = R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])";
    const std::string lower = R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])";
    return lead + upper + "*" + lower + "+" + ending + "|" + lead + upper + "+" + lower + "*" + ending + "|" + digits +
           R"(| ?[^\s\p{L}\p{N}]+[\r\n/]*)" + spaces;
  };
  const std::string three_digits = R"(\p{N}{1,3})";
  const std::string with_marks =
      contractions + "|" + lead + R"([\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*)" + spaces;
  // DeepSeek's file has the line ends themselves, and not their escapes.
  const std::string deepseek = R"x([!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|)x"
                               "[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+"
                               R"(|\s+(?!\S)|\s+)";
  return {{"gpt-2", {byte_level_pattern}},
          {"smollm", {single_digit_pattern, byte_level_pattern}},
          {"llama-bpe", {by_letters(three_digits)}, true},
          {"dbrx", {by_letters(three_digits)}},
          {"qwen2", {by_letters(single_digit_pattern)}},
          {"qwen35", {with_marks}},
          {"tekken", {by_case("", single_digit_pattern)}, true, true},
          {"gpt-4o", {by_case(contractions + "?", three_digits)}, false, true},
          {"deepseek-v3", {three_digits, "[一-龥぀-ゟ゠-ヿ]+", deepseek}}};
}

}  // namespace

const WordSplitter* find_word_splitter(const std::vector<std::string>& patterns, bool takes_whole_words) {
  static const std::vector<WordSplitter> known = make_word_splitters();
  const WordSplitter* found = nullptr;
  for (const WordSplitter& splitter : known) {
    if (splitter.patterns == patterns && (found == nullptr || splitter.takes_whole_words == takes_whole_words))
      found = &splitter;
  }
  return found;
}

}  // namespace burnish::gguf
