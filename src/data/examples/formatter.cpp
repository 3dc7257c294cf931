#include "data/examples/formatter.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <span>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/strings.h"
#include "data/examples/control_tokens.h"
#include "data/examples/targets.h"
#include "io/files/digest.h"
#include "io/hub/hub.h"
#include "text/named/slots.h"
#include "text/stock_templates.h"

namespace burnish {
namespace {

/// How many of the tokens, from one end on, the tokenizer has put around a text.
template <class Spans>
size_t count_framing(Spans spans) {
  const auto own = std::ranges::find_if(spans, [](ByteSpan span) { return span.begin < span.end; });
  return own == spans.end() ? 0 : own - spans.begin();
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

/// Whether two templates write plain conversations alike.
bool write_alike(const ChatTemplate& a, const ChatTemplate& b) {
  Json messages = Json::array();
  for (const char* role : {"system", "user", "assistant", "user", "assistant"})
    messages.push_back({{"role", role}, {"content", "Some words."}});
  try {
    return std::ranges::all_of(std::array{0, 1, 2, 3}, [&](int variant) {
      const Chat chat{.messages = Json(messages.begin() + variant / 2, messages.end() - variant % 2),
                      .add_generation_prompt = variant % 2 == 1};
      return a.render(chat) == b.render(chat);
    });
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

void FormatOptions::declare(OptionTable& table) {
  table.section("Data");
  table.option("chat_template_path", chat_template_path,
               "A Jinja file, or a model's folder or hub name, whose chat template replaces the model's own.");
  table.option("chat_template", chat_template,
               fmt::format("In its place, the Jinja text itself, or one of Axolotl's names: {}.",
                           fmt::join(stock_template_names(), ", ")));
  table.option("eos_token", eos_token,
               "The token of the vocabulary that ends a text, in place of the tokenizer's own.");
  table.option("pad_token", pad_token,
               "The token of the vocabulary that the saved tokenizer pads with. Burnish itself never pads.");
  table.option("bos_token", bos_token, "The one that a chat template starts with.");
  table.option("unk_token", unk_token, "The one that the saved tokenizer names for unknown text.");
  table.option("add_tokens", add_tokens, "Texts that become one token each. A job trains their embeddings.").verbatim();
  table.option("add_special_tokens", add_special_tokens, "The same for control tokens, which decoding leaves out.")
      .verbatim();
  table.option("template", template_name,
               fmt::format("One of LLaMA-Factory's templates in place of the model's: {}. Or a JSON or Jinja file.",
                           fmt::join(NamedTemplate::names(), ", ")));
  table.option("default_system", template_changes.default_system, "The system message of a chat that has none.");
  table
      .choice(
          "enable_thinking", template_changes.thinking,
          {{"auto", Thinking::usual}, {"true", Thinking::on}, {"false", Thinking::off}, {"by_row", Thinking::by_row}},
          "Whether a reasoning template has the model think. by_row: only in answers that have a thought.")
      .or_bare();
  table.option("preserve_thinking", template_changes.preserve_thinking, "Keep the thoughts of earlier answers.");
  table.option("tool_format", template_changes.tool_format,
               fmt::format("How a named template writes tools: {}.", named::ToolFormat::names()));
}

SpecialTokens FormatOptions::special_tokens() const {
  SpecialTokens tokens = {
      {"eos_token", eos_token}, {"pad_token", pad_token}, {"bos_token", bos_token}, {"unk_token", unk_token}};
  std::erase_if(tokens, [](const auto& named) { return named.second.empty(); });
  return tokens;
}

std::vector<NewToken> FormatOptions::new_tokens() const {
  std::vector<NewToken> tokens;
  for (const bool special : {true, false}) {
    for (const std::string& text : special ? add_special_tokens : add_tokens) {
      if (!text.empty() && std::ranges::count(tokens, text, &NewToken::content) == 0) tokens.push_back({text, special});
    }
  }
  return tokens;
}

Formatter::Formatter(const Path& tokenizer_folder, const FormatOptions& options)
    : folder_(tokenizer_folder),
      tokenizer_(Tokenizer::load(folder_)),
      skipped_pad_(options.skipped_pad),
      decoder_start_(options.decoder_start),
      now_(options.now),
      special_tokens_(read_special_tokens(folder_)),
      template_changes_(options.template_changes) {
  const std::vector<ByteSpan> spans = tokenizer_.encode_with_spans("a", Specials::with).spans;
  opening_tokens_ = count_framing(std::span(spans));
  closing_tokens_ = count_framing(spans | std::views::reverse);
  for (const auto& [name, token] : options.special_tokens())
    changes_.special_tokens[name] = special_tokens_[name] = token;
  for (const NewToken& token : options.new_tokens()) {
    const std::optional<TokenId> id = tokenizer_.id_of(token.content);
    if (!id && !options.adds_tokens) {
      throw InputError(
          fmt::format("the model has no token {}, and only training can add one.", in_quotes(token.content)),
          "Leave out add_tokens and add_special_tokens. A tuned model has them in its tokenizer.");
    }
    // As in transformers, an ordinary entry of the vocabulary keeps its id, and from now on is cut out of any text.
    if (!id || !tokenizer_.is_added(*id)) changes_.new_tokens.push_back(token);
  }
  if (!changes_.new_tokens.empty()) tokenizer_ = Tokenizer::load(folder_, changes_.new_tokens);

  if (!options.chat_template_path.empty() && !options.template_name.empty())
    throw InputError("template and chat_template_path both name the chat template.", "Leave one of them out.");
  if (!options.chat_template.empty() && !(options.chat_template_path + options.template_name).empty()) {
    throw InputError(fmt::format("{} and chat_template both name the chat template.",
                                 options.template_name.empty() ? "chat_template_path" : "template"),
                     "Leave one of them out.");
  }
  const std::string& name = options.template_name;
  const bool is_jinja_file = !name.empty() && !NamedTemplate::is_named_by(name) && names_template_file(name);
  if (!options.chat_template_path.empty() || is_jinja_file) {
    take_template(options.chat_template_path + name, options);
  } else {
    try {
      chat_template_ = ChatTemplate::of_model(folder_, special_tokens_, now_);
    } catch (const InputError& error) {
      template_failure_ = error;
    }
    if (!name.empty()) take_named_template(options);
    if (!options.chat_template.empty()) take_template_text(options);
  }
  if (!named_ && (!template_changes_.tool_format.empty() || template_changes_.thinking == Thinking::by_row)) {
    throw InputError("tool_format and enable_thinking by_row need a named template.",
                     "Pass --template with one, or leave that option out.");
  }
  for (const auto& [role, token] : changes_.special_tokens) {
    if (tokenizer_.id_of(token)) continue;
    throw InputError(fmt::format("{} is {}, which is not in the model's vocabulary.", role, in_quotes(token)),
                     "Name a token that the tokenizer has, such as the one with which the chat template ends a turn. "
                     "A new one must be in add_special_tokens too.");
  }
  if (special_tokens_.contains("eos_token")) eos_ = tokenizer_.id_of(special_tokens_["eos_token"]);
  if (special_tokens_.contains("pad_token")) pad_ = tokenizer_.id_of(special_tokens_["pad_token"]);
  if (!chat_template_) return;
  ends_of_turn_ = find_ends_of_turn(*chat_template_, tokenizer_);
  answer_header_ = find_answer_header(*chat_template_);
  chats_.emplace(*chat_template_, named_, template_changes_, tokenizer_, special_tokens_);
}

void Formatter::add_tokens(std::vector<NewToken> tokens) {
  std::erase_if(tokens, [&](const NewToken& token) { return tokenizer_.id_of(token.content).has_value(); });
  if (tokens.empty()) return;
  changes_.new_tokens.insert(changes_.new_tokens.end(), tokens.begin(), tokens.end());
  tokenizer_ = Tokenizer::load(folder_, changes_.new_tokens);
}

void Formatter::take_template(const std::string& name, const FormatOptions& options) {
  if (names_template_file(name)) {
    chat_template_.emplace(read_template_file(name), name, special_tokens_, now_);
  } else {
    const Path lender = model_folder({.name = name, .with_weights = false});
    if (options.adds_tokens) add_tokens(control_tokens_of(lender));
    // A template is written for its model's EOS, so that comes along where our vocabulary has it.
    const std::string eos = read_special_tokens(lender)["eos_token"];
    if (options.eos_token.empty() && tokenizer_.id_of(eos))
      changes_.special_tokens["eos_token"] = special_tokens_["eos_token"] = eos;
    chat_template_ = ChatTemplate::of_model(lender, special_tokens_, now_);
    if (!chat_template_) {
      throw InputError(fmt::format("chat_template_path is {}, which has no chat template.", in_quotes(name)),
                       "Name an instruction-tuned model, or a Jinja file.");
    }
  }
  adopt_template(options);
}

void Formatter::take_template_text(const FormatOptions& options) {
  std::optional<std::string> source = chat_template_for(options.chat_template, template_source());
  if (!source) return;
  chat_template_.emplace(*std::move(source), "chat_template", special_tokens_, now_);
  adopt_template(options);
}

void Formatter::adopt_template(const FormatOptions& options) {
  if (options.adds_tokens) add_tokens(tags_to_add(*chat_template_, tokenizer_));
  changes_.chat_template = chat_template_->source();
}

void Formatter::take_named_template(const FormatOptions& options) {
  const NamedTemplate& named = named_.emplace(options.template_name, template_changes_, now_);
  for (const std::string& word : options.adds_tokens ? named.stop_words() : std::vector<std::string>())
    add_tokens({{word}});
  if (named.replaces_eos() && options.eos_token.empty() && tokenizer_.id_of(named.stop_words()[0]))
    changes_.special_tokens["eos_token"] = special_tokens_["eos_token"] = named.stop_words()[0];
  ChatTemplate same_text(named.as_jinja(special_tokens_), options.template_name, special_tokens_, now_);
  // The model's own may know more, so it is saved unless it would prompt the model otherwise than training did.
  if (!chat_template_ || !template_changes_.tool_format.empty() || !write_alike(*chat_template_, same_text))
    changes_.chat_template = same_text.source();
  chat_template_ = std::move(same_text);
}

const ChatEncoder& Formatter::chats() const {
  if (chats_) return *chats_;
  if (template_failure_) throw InputError(*template_failure_);
  throw InputError(fmt::format("this is a chat, but the model in {} has no chat template.", folder_.string()),
                   "Pass --chat_template_path with a Jinja file, or with a model whose template to take.");
}

TokenId Formatter::eos() const {
  if (eos_) return *eos_;
  throw InputError(fmt::format("the tokenizer in {} names no EOS token that is in its vocabulary.", folder_.string()),
                   "Pass --eos_token with the token that ends a text.");
}

std::vector<TokenId> Formatter::stop_tokens() const {
  std::vector<TokenId> tokens;
  if (eos_) tokens.push_back(*eos_);
  std::ranges::copy_if(ends_of_turn_, std::back_inserter(tokens), [&](TokenId id) { return id != eos_; });
  for (const std::string& word : named_ ? named_->stop_words() : std::vector<std::string>()) {
    if (const auto id = tokenizer_.id_of(word); id && std::ranges::count(tokens, *id) == 0) tokens.push_back(*id);
  }
  return tokens;
}

std::vector<TokenId> Formatter::new_tokens() const {
  std::vector<TokenId> ids;
  ids.reserve(changes_.new_tokens.size());
  for (const NewToken& token : changes_.new_tokens) ids.push_back(*tokenizer_.id_of(token.content));
  return ids;
}

std::vector<TokenId> Formatter::encode_framed(std::string_view text) const {
  std::vector<TokenId> tokens = tokenizer_.encode(text, Specials::with);
  const auto own = tokens.begin() + static_cast<int64_t>(opening_tokens_);
  if (tokens.size() >= 2 * opening_tokens_ + closing_tokens_ && std::equal(tokens.begin(), own, own))
    tokens.erase(tokens.begin(), own);
  return tokens;
}

std::vector<TokenId> Formatter::encode_document(std::string_view text) const {
  std::vector<TokenId> tokens = encode_framed(text);
  // A chat that was rendered beforehand may have a line break after its last end of turn.
  if (text.substr(0, text.find_last_not_of(" \t\r\n") + 1).ends_with(tokenizer_.token(eos()))) {
    if (closing_tokens_ > 0 && tokens.back() == eos()) tokens.pop_back();
    if (std::ranges::count(tokens, eos()) > 0) return tokens;
  }
  if (tokens.empty() || tokens.back() != eos()) tokens.push_back(eos());
  return tokens;
}

std::vector<TokenId> Formatter::encode_opening(std::string_view text) const {
  std::vector<TokenId> tokens = encode_framed(text);
  tokens.resize(tokens.size() - closing_tokens_);
  return tokens;
}

std::vector<TokenId> Formatter::encode_ending(std::string_view text) const {
  std::vector<TokenId> tokens = encode_document(text);
  tokens.erase(tokens.begin(), tokens.begin() + static_cast<int64_t>(opening_tokens_));
  return tokens;
}

bool Formatter::is_chat(std::span<const TokenId> tokens) const {
  return chats_ && tokenizer_.decode(tokens, Specials::with).find(answer_header_) != std::string::npos;
}

Example Formatter::to_score(std::vector<TokenId> tokens) const {
  if (tokens.empty()) throw InputError("it has no tokens.", "Give it some text.");
  std::vector<TokenId> pads;
  for (; tokens.size() > 1 && tokens.back() == skipped_pad_; tokens.pop_back()) pads.push_back(tokens.back());
  const int64_t last = std::ssize(tokens) - 1;
  Example example = with_targets_from(last, std::move(tokens));
  example.cut_off = std::move(pads);
  return example;
}

Example Formatter::encode_prompt(std::string_view text) const {
  return as_prompt(decoder_start_ ? encode_framed(text) : encode_opening(text));
}

Example Formatter::encode_prompt(const Conversation& chat) const {
  return as_prompt(chat.messages.empty() ? std::vector<TokenId>() : chats().prompt(chat));
}

Example Formatter::as_prompt(std::vector<TokenId> tokens) const {
  if (tokens.empty()) throw InputError("the prompt is empty, so the model has nothing to continue.");
  Example prompt{.tokens = std::move(tokens)};
  if (decoder_start_) prompt.side_input.tokens = std::exchange(prompt.tokens, {*decoder_start_});
  prompt.is_target.resize(prompt.tokens.size());
  return prompt;
}

std::string Formatter::fingerprint() const {
  std::vector<Path> files = tokenizer_files(folder_);
  for (Path& file : files) file = folder_ / file;
  std::vector<std::pair<std::string, bool>> added;
  added.reserve(changes_.new_tokens.size());
  for (const auto& [content, special] : changes_.new_tokens) added.emplace_back(content, special);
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
                  decoder_start_.value_or(-1), named_ ? named_->fingerprint() : "", template_changes_.thinking,
                  template_changes_.preserve_thinking, tokenizer_.size(), skipped_pad_.value_or(-1),
                  template_changes_.default_system ? Json(*template_changes_.default_system) : Json(), special_tokens_,
                  added});
}

void Formatter::save(const Path& folder) const { save_tokenizer(folder_, folder, changes_); }

}  // namespace burnish
