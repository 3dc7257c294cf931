#include "text/tokenizer/decoder.h"

#include <charconv>
#include <optional>

#include <fmt/ranges.h>

#include "text/tokenizer/aligned_text.h"
#include "text/tokenizer/spec.h"
#include "text/tokenizer/unicode.h"

namespace burnish::tokenizer {
namespace {

using Tokens = std::vector<std::string>;
/// A step is given at least one token, and leaves at least one.
using DecodingStep = std::function<void(Tokens&)>;

std::string replaced(std::string_view text, const Regex& pattern, std::string_view content) {
  std::vector<ByteSpan> matches;
  pattern.find_all(text, matches);
  std::string result;
  size_t done = 0;
  for (const ByteSpan match : matches) {
    result.append(part(text, {done, match.begin})).append(content);
    done = match.end;
  }
  return result.append(text.substr(done));
}

/// A token with a character outside the byte-level alphabet, as an added one may have, stands for itself.
std::string bytes_spelled_by(const std::string& token) {
  std::string bytes;
  for (size_t at = 0; at < token.size();) {
    const auto [code, length] = character_at(token, at);
    const auto byte = byte_of_letter(code);
    if (!byte) return token;
    bytes += static_cast<char>(*byte);
    at += length;
  }
  return bytes;
}

void decode_byte_level(Tokens& tokens) {
  std::string bytes;
  for (const std::string& token : tokens) bytes += bytes_spelled_by(token);
  tokens = {repair_utf8(bytes)};
}

/// The byte that a token such as "<0x0A>" stands for.
std::optional<char> fallback_byte(std::string_view token) {
  if (token.size() != 6 || !token.starts_with("<0x") || !token.ends_with('>')) return std::nullopt;
  uint8_t byte = 0;
  if (std::from_chars(&token[3], &token[5], byte, 16).ptr != &token[5]) return std::nullopt;
  return static_cast<char>(byte);
}

void byte_fallback(Tokens& tokens) {
  Tokens result;
  std::string run;
  const auto end_run = [&] {
    if (valid_utf8_prefix(run) < run.size()) {
      result.insert(result.end(), run.size(), std::string(replacement_character));
    } else if (!run.empty()) {
      result.push_back(run);
    }
    run.clear();
  };
  for (std::string& token : tokens) {
    if (const auto byte = fallback_byte(token)) {
      run += *byte;
    } else {
      end_run();
      result.push_back(std::move(token));
    }
  }
  end_run();
  tokens = std::move(result);
}

void fuse(Tokens& tokens) { tokens = {fmt::to_string(fmt::join(tokens, ""))}; }

DecodingStep replace_in_tokens(const Json& spec) {
  return [pattern = pattern_field(spec), content = field<std::string>(spec, "content")](Tokens& tokens) {
    for (std::string& token : tokens) token = replaced(token, pattern, content);
  };
}

DecodingStep strip_tokens(const Json& spec) {
  return [content = character_field(spec, "content"), start = field<int64_t>(spec, "start"),
          stop = field<int64_t>(spec, "stop")](Tokens& tokens) {
    for (std::string& token : tokens) {
      std::string_view kept = token;
      for (int64_t i = 0; i < start && kept.starts_with(content); ++i) kept.remove_prefix(content.size());
      for (int64_t i = 0; i < stop && kept.ends_with(content); ++i) kept.remove_suffix(content.size());
      token = std::string(kept);
    }
  };
}

DecodingStep decode_metaspace(const Json& spec) {
  return [mark = Regex::literal(character_field(spec, "replacement")),
          prepended = prepend_scheme(spec) != "never"](Tokens& tokens) {
    for (size_t i = 0; i < tokens.size(); ++i) tokens[i] = replaced(tokens[i], mark, i == 0 && prepended ? "" : " ");
  };
}

DecodingStep word_suffix(const Json& spec) {
  return [suffix = Regex::literal(field<std::string>(spec, "suffix"))](Tokens& tokens) {
    for (size_t i = 0; i < tokens.size(); ++i)
      tokens[i] = replaced(tokens[i], suffix, i + 1 < tokens.size() ? " " : "");
  };
}

DecodingStep make_decoding_step(const Json& spec) {
  const auto type = field<std::string>(spec, "type");
  if (type == "ByteLevel") return decode_byte_level;
  if (type == "ByteFallback") return byte_fallback;
  if (type == "Fuse") return fuse;
  if (type == "Replace") return replace_in_tokens(spec);
  if (type == "Strip") return strip_tokens(spec);
  if (type == "Metaspace") return decode_metaspace(spec);
  if (type == "BPEDecoder") return word_suffix(spec);
  refuse("decoder", type);
}

}  // namespace

Decoder::Decoder(const Json& spec) : separator_(spec.is_null() ? " " : "") {
  for (const Json& step : steps_of(spec, "decoders")) steps_.push_back(make_decoding_step(step));
}

std::string Decoder::operator()(Tokens tokens) const {
  if (tokens.empty()) return "";
  for (const DecodingStep& step : steps_) step(tokens);
  return fmt::to_string(fmt::join(tokens, separator_));
}

}  // namespace burnish::tokenizer
