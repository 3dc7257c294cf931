#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace burnish::gguf {

/// A file cannot hold the patterns by which a byte-level tokenizer cuts text into words. It names one of the sets that
/// llama.cpp has built in.
struct WordSplitter {
  /// In "tokenizer.ggml.pre".
  std::string_view name;
  /// In the order in which they apply, as the models' tokenizer.json spells them.
  std::vector<std::string> patterns;
  /// Whether a word that is in the vocabulary is taken whole, as under "ignore_merges".
  bool takes_whole_words = false;
  /// Whether llama.cpp's version of them may end a word at a combining mark, where these do not.
  bool differs_at_marks = false;
};

/// The pattern that a ByteLevel step has built in, and the one that does what a Digits step does.
constexpr const char* byte_level_pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
constexpr const char* single_digit_pattern = R"(\p{N})";

/// The one with these patterns, and if there are two, with that way with whole words. Null when there is none.
const WordSplitter* find_word_splitter(const std::vector<std::string>& patterns, bool takes_whole_words);

}  // namespace burnish::gguf
