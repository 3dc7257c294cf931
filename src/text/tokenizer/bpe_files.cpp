// Reads the two formats of BPE tokenizers. Vocabularies and merges go through simdjson, as Json is far too slow for
// them.

#include <algorithm>

#include <fmt/format.h>
#include <simdjson.h>

#include "core/error.h"
#include "core/strings.h"
#include "text/tokenizer/bpe.h"
#include "text/tokenizer/definition.h"
#include "text/tokenizer/spec.h"

namespace burnish::tokenizer {
namespace {

namespace dom = simdjson::dom;

constexpr std::string_view qwen2_words =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

[[noreturn]] void damaged(const std::string& problem) {
  throw InputError(problem, "Restore the file from where it came.");
}

/// Calls `read` with the JSON object that a file holds, and names the file in errors.
template <class Read>
auto with_large_object(const Path& path, Read read) {
  const std::string text = read_text_file(path, max_vocabulary_bytes);
  try {
    if (text.starts_with("version https://git-lfs")) {
      throw InputError("holds a Git LFS pointer in place of its content.", "Run `git lfs pull` in that folder.");
    }
    dom::parser parser;
    dom::object root;
    if (const auto error = parser.parse(text).get(root)) {
      const std::string_view cause = simdjson::error_message(error);
      damaged(fmt::format("does not hold a whole and valid JSON object ({}).", cause.substr(0, cause.find(':'))));
    }
    return read(root);
  } catch (const InputError& error) {
    throw error.at(path.string());
  }
}

/// The members of an object as Json, except for the large ones.
Json small_members(dom::object object) {
  Json json = Json::object();
  for (const auto [key, value] : object) {
    if (key != "model" && key != "vocab" && key != "merges")
      json[key] = parse_json(simdjson::minify(value), printable(key));
  }
  return json;
}

template <class Container>
size_t count_of(Container container) {
  size_t count = 0;  // simdjson's own size() stops counting at 2^24.
  for (auto at = container.begin(); at != container.end(); ++at) ++count;
  return count;
}

Vocabulary read_vocabulary(dom::object tokens) {
  Vocabulary vocabulary(count_of(tokens));
  for (const auto [token, value] : tokens) {
    int64_t id = 0;
    if (value.get(id) != simdjson::SUCCESS)
      damaged(fmt::format("the id of the token {} is not an integer.", in_quotes(token)));
    vocabulary.add(token, id);
  }
  if (vocabulary.count() == 0) damaged("the vocabulary is empty.");
  return vocabulary;
}

Merges read_merges(dom::array list, const Vocabulary& vocabulary, std::string subword_prefix) {
  Merges merges(count_of(list), std::move(subword_prefix));
  for (const dom::element merge : list) {
    std::string_view left;
    std::string_view right;
    if (merge.get(left) == simdjson::SUCCESS) {
      merges.add_line(left, vocabulary);
    } else if (merge.at(0).get(left) == simdjson::SUCCESS && merge.at(1).get(right) == simdjson::SUCCESS &&
               merge.at(2).error() != simdjson::SUCCESS) {
      merges.add(left, right, vocabulary);
    } else {
      damaged(fmt::format("the merge {} is neither text nor a pair of tokens.", in_quotes(simdjson::minify(merge))));
    }
  }
  return merges;
}

std::unique_ptr<const Model> read_model(dom::object root) {
  dom::object model;
  if (root["model"].get(model) != simdjson::SUCCESS) damaged(R"("model" is missing or is not an object.)");
  const Json options = small_members(model);
  // Early files state no type; BPE is the one with merges.
  if (const auto type = field<std::string>(options, "type", "BPE"); type != "BPE") refuse("tokenizer model", type);
  dom::object tokens;
  dom::array list;
  if (model["vocab"].get(tokens) != simdjson::SUCCESS || model["merges"].get(list) != simdjson::SUCCESS) {
    throw InputError(R"("model" lacks the object "vocab" or the list "merges", so it is not BPE.)",
                     "Restore the file, or use a model with a BPE tokenizer.");
  }
  Vocabulary vocabulary = read_vocabulary(tokens);
  Merges merges = read_merges(list, vocabulary, field<std::string>(options, "continuing_subword_prefix", ""));
  return make_bpe(std::move(vocabulary), std::move(merges), options);
}

Merges read_merges_txt(const Path& path, const Vocabulary& vocabulary) {
  const std::string text = read_text_file(path, max_vocabulary_bytes);
  if (text.empty()) damaged(fmt::format("{}: the file is empty.", path.string()));
  Merges merges(std::ranges::count_if(text, [](char byte) { return byte == '\n' || byte == '\r'; }) + 1, "");
  int64_t number = 1;
  for (std::string_view rest = text; !rest.empty(); ++number) {
    const std::string_view line(rest.begin(), std::ranges::find_first_of(rest, std::string_view("\r\n")));
    rest.remove_prefix(line.size());
    if (rest.starts_with('\r')) rest.remove_prefix(1);
    if (rest.starts_with('\n')) rest.remove_prefix(1);
    // Byte-level tokens hold no blanks, so those around a line are an editor's.
    const size_t begin = line.find_first_not_of(" \t");
    if (begin == std::string_view::npos) continue;
    try {
      merges.add_line(part(line, {begin, line.find_last_not_of(" \t") + 1}), vocabulary);
    } catch (const InputError& error) {
      throw error.at(fmt::format("{}:{}", path.string(), number));
    }
  }
  return merges;
}

Json byte_level_stages(const Settings& settings) {
  const bool qwen2 = settings.family == Family::qwen2;
  const Json byte_level = {
      {"type", "ByteLevel"}, {"add_prefix_space", settings.add_prefix_space.value_or(false)}, {"use_regex", !qwen2}};
  Json stages = {{"pre_tokenizer", byte_level}, {"decoder", byte_level}};
  if (qwen2) {
    const Json split = {{"type", "Split"}, {"pattern", {{"Regex", qwen2_words}}}, {"behavior", "Isolated"}};
    stages["normalizer"] = {{"type", "NFC"}};
    stages["pre_tokenizer"] = {{"type", "Sequence"}, {"pretokenizers", Json::array({split, byte_level})}};
  }
  return stages;
}

}  // namespace

Definition read_tokenizer_json(const Path& folder) {
  const Path file = folder / "tokenizer.json";
  Definition whole = with_large_object(file, [&](dom::object root) {
    Definition definition{.file = file, .model = read_model(root), .stages = small_members(root)};
    if (has(definition.stages, "added_tokens")) {
      for (const Json& token : list_field(definition.stages, "added_tokens")) {
        definition.added_tokens.push_back(read_added_token(token, false));
      }
    }
    return definition;
  });
  // A class's defaults are left out, since the class may only be guessed from the model's type.
  Settings stated = read_settings(folder);
  stated.defaults.clear();
  std::vector<AddedToken>& tokens = whole.added_tokens;
  for (const AddedToken& token : stated.tokens_to_add()) {
    if (std::ranges::find(tokens, token.content, &AddedToken::content) == tokens.end()) tokens.push_back(token);
  }
  return whole;
}

Definition read_vocab_and_merges(const Path& folder, const Settings& settings) {
  if (settings.family == Family::llama || settings.family == Family::other) {
    const std::string stated = settings.class_name.empty()
                                   ? "nothing there names their tokenizer class"
                                   : "those of " + in_quotes(settings.class_name) + " are not known";
    throw InputError(
        fmt::format("{}: vocab.json and merges.txt hold no rules for splitting text, and {}.", folder.string(), stated),
        R"(Add the model's tokenizer.json, or set "tokenizer_class" in tokenizer_config.json to GPT2Tokenizer, )"
        "Qwen2Tokenizer, RobertaTokenizer or BartTokenizer.");
  }
  const Path file = folder / "vocab.json";
  Vocabulary vocabulary = with_large_object(file, read_vocabulary);
  Merges merges = read_merges_txt(folder / "merges.txt", vocabulary);
  Definition definition{.file = file,
                        .model = make_bpe(std::move(vocabulary), std::move(merges), Json::object()),
                        .added_tokens = settings.tokens_to_add(),
                        .stages = byte_level_stages(settings)};
  const bool roberta = settings.family == Family::roberta;
  if (roberta || settings.add_bos_token) definition.first_token = settings.special(roberta ? "cls_token" : "bos_token");
  if (roberta || settings.add_eos_token) definition.last_token = settings.special(roberta ? "sep_token" : "eos_token");
  return definition;
}

}  // namespace burnish::tokenizer
