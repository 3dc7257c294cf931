#include "data/formatter.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "core/strings.h"
#include "io/checksums.h"
#include "io/hub.h"

namespace burnish {
namespace {

size_t count_closing_tokens(const Tokenizer& tokenizer) {
  const std::vector<ByteSpan> spans = tokenizer.encode_with_spans("a", Specials::with).spans;
  const auto last_own = std::find_if(spans.rbegin(), spans.rend(), [](ByteSpan span) { return span.begin < span.end; });
  return last_own == spans.rend() ? 0 : last_own - spans.rbegin();
}

/// The first control token that the template writes after an answer.
std::optional<TokenId> find_end_of_turn(const ChatTemplate& chat_template, const Tokenizer& tokenizer) {
  constexpr std::string_view answer = "That is all.";
  std::string text;
  try {
    text = chat_template.render({.messages = {{{"role", "user"}, {"content", "Is there more?"}},
                                              {{"role", "assistant"}, {"content", answer}}}});
  } catch (const InputError&) {
    return std::nullopt;
  }
  const size_t at = text.rfind(answer);
  if (at == std::string::npos) return std::nullopt;
  for (const TokenId id : tokenizer.encode(text.substr(at + answer.size()), Specials::without)) {
    // Some vocabularies add runs of white space as tokens.
    if (tokenizer.is_added(id) && tokenizer.token(id).find_first_not_of(" \t\r\n") != std::string::npos) return id;
  }
  return std::nullopt;
}

bool names_template_file(const Path& path) {
  std::error_code ignored;
  if (std::filesystem::exists(path, ignored)) return !std::filesystem::is_directory(path, ignored);
  return path.extension() == ".jinja" || path.extension() == ".jinja2" || path.extension() == ".j2";
}

std::string read_template_file(const Path& path) {
  std::string source = read_text_file(path);
  // Any text is a valid template, so the wrong file would go unnoticed.
  if (path.extension() == ".json" || source.find("messages") == std::string::npos) {
    throw InputError(fmt::format("{}: is not a Jinja chat template.", path.string()),
                     "Give chat_template_path a template that renders `messages`, or a model's folder or hub name.");
  }
  return source;
}

}  // namespace

void FormatOptions::declare(OptionTable& table) {
  table.section("Data");
  table.option("chat_template_path", chat_template_path,
               "A Jinja file, or a model's folder or hub name, whose chat template replaces the model's own.");
  table.option("eos_token", eos_token,
               "The token of the vocabulary that ends a text, in place of the tokenizer's own.");
}

Formatter::Formatter(const Path& tokenizer_folder, const FormatOptions& options)
    : folder_(tokenizer_folder),
      tokenizer_(Tokenizer::load(folder_)),
      closing_tokens_(count_closing_tokens(tokenizer_)),
      decoder_start_(options.decoder_start),
      now_(options.now) {
  SpecialTokens special_tokens = read_special_tokens(folder_);
  if (!options.eos_token.empty()) {
    if (!tokenizer_.id_of(options.eos_token)) {
      throw InputError(
          fmt::format("eos_token is {}, which is not in the model's vocabulary.", in_quotes(options.eos_token)),
          "Name a token that the tokenizer has, such as the one with which the chat template ends a turn.");
    }
    changes_.eos_token = special_tokens["eos_token"] = options.eos_token;
  }

  if (!options.chat_template_path.empty()) {
    take_template(options, special_tokens);
  } else {
    try {
      chat_template_ = ChatTemplate::of_model(folder_, special_tokens, now_);
    } catch (const InputError& error) {
      template_failure_ = error;
    }
  }
  if (special_tokens.contains("eos_token")) eos_ = tokenizer_.id_of(special_tokens["eos_token"]);
  if (special_tokens.contains("pad_token")) pad_ = tokenizer_.id_of(special_tokens["pad_token"]);
  if (chat_template_) end_of_turn_ = find_end_of_turn(*chat_template_, tokenizer_);
}

void Formatter::take_template(const FormatOptions& options, SpecialTokens& special_tokens) {
  const std::string& name = options.chat_template_path;
  if (names_template_file(name)) {
    chat_template_.emplace(read_template_file(name), name, special_tokens, now_);
  } else {
    const Path lender = model_folder({.name = name, .with_weights = false});
    // A template is written for its model's EOS, so that comes along where our vocabulary has it.
    const std::string eos = read_special_tokens(lender)["eos_token"];
    if (options.eos_token.empty() && tokenizer_.id_of(eos)) changes_.eos_token = special_tokens["eos_token"] = eos;
    chat_template_ = ChatTemplate::of_model(lender, special_tokens, now_);
    if (!chat_template_) {
      throw InputError(fmt::format("chat_template_path is {}, which has no chat template.", in_quotes(name)),
                       "Name an instruction-tuned model, or a Jinja file.");
    }
  }
  changes_.chat_template = chat_template_->source();
}

const ChatTemplate& Formatter::chat_template() const {
  if (chat_template_) return *chat_template_;
  if (template_failure_) throw InputError(*template_failure_);
  throw InputError(fmt::format("this is a chat, but the model in {} has no chat template.", folder_.string()),
                   "Pass --chat_template_path with a Jinja file, or with a model whose template to take.");
}

TokenId Formatter::eos() const {
  if (eos_) return *eos_;
  throw InputError(fmt::format("the tokenizer in {} names no EOS token that is in its vocabulary.", folder_.string()),
                   "Pass --eos_token with the token that ends a text.");
}

std::optional<TokenId> Formatter::end_of_turn() const { return end_of_turn_; }

std::vector<TokenId> Formatter::stop_tokens() const {
  std::vector<TokenId> tokens;
  if (eos_) tokens.push_back(*eos_);
  if (end_of_turn_ && end_of_turn_ != eos_) tokens.push_back(*end_of_turn_);
  return tokens;
}

std::vector<TokenId> Formatter::encode_document(std::string_view text) const {
  std::vector<TokenId> tokens = tokenizer_.encode(text, Specials::with);
  if (tokens.empty() || tokens.back() != eos()) tokens.push_back(eos());
  return tokens;
}

std::vector<TokenId> Formatter::encode_opening(std::string_view text) const {
  std::vector<TokenId> tokens = tokenizer_.encode(text, Specials::with);
  tokens.resize(tokens.size() - closing_tokens_);
  return tokens;
}

std::vector<TokenId> Formatter::encode_chat(const Chat& chat) const {
  return tokenizer_.encode(chat_template().render(chat), Specials::without);
}

Example Formatter::encode_prompt(std::string_view text) const {
  return as_prompt(decoder_start_ ? tokenizer_.encode(text, Specials::with) : encode_opening(text));
}

Example Formatter::encode_prompt(Chat chat) const {
  chat.add_generation_prompt = true;
  return as_prompt(chat.messages.empty() ? std::vector<TokenId>() : encode_chat(chat));
}

Example Formatter::as_prompt(std::vector<TokenId> tokens) const {
  if (tokens.empty()) throw InputError("the prompt is empty, so the model has nothing to continue.");
  Example prompt{.tokens = std::move(tokens)};
  if (decoder_start_) prompt.source = std::exchange(prompt.tokens, {*decoder_start_});
  prompt.is_target.resize(prompt.tokens.size());
  return prompt;
}

std::string Formatter::fingerprint() const {
  std::vector<Path> files = tokenizer_files(folder_);
  for (Path& file : files) file = folder_ / file;
  std::string dated;
  if (chat_template_ && chat_template_->reads_clock()) {
    // What it makes of the time, so that one that writes only the day has one entry a day.
    try {
      dated = chat_template_->render({.messages = {{{"role", "user"}, {"content", "What day is it?"}}}});
    } catch (const InputError&) {
      dated = std::to_string(now_);
    }
    constexpr std::time_t day = 86'400;
    dated += std::to_string(now_ / day);
  }
  return to_line({hash_files(files), chat_template_ ? chat_template_->source() : "", dated, eos_.value_or(-1),
                  decoder_start_.value_or(-1)});
}

void Formatter::save(const Path& folder) const { save_tokenizer(folder_, folder, changes_); }

}  // namespace burnish
