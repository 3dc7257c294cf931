#include "data/examples/control_tokens.h"

#include <algorithm>
#include <set>

#include "core/error.h"
#include "data/forms/conversation.h"
#include "text/chat/pieces.h"

namespace burnish {
namespace {

constexpr std::string_view first_question = "Is there more?";
constexpr std::string_view sample_answer = "That is all.";
constexpr std::string_view sample_thought = "Let me see.";
constexpr std::string_view last_question = "Are you sure?";

Message said(const char* role, std::string_view text) { return {.role = role, .content = text}; }

/// Empty when the template refuses these messages.
std::string rendered(const ChatTemplate& chat_template, const Messages& messages) {
  try {
    return chat_template.render(
        {.messages = json_of(messages), .add_generation_prompt = !messages.back().is_assistant()});
  } catch (const InputError&) {
    return "";
  }
}

std::string one_turn(const ChatTemplate& chat_template) {
  return rendered(chat_template, {said("user", first_question), said("assistant", sample_answer)});
}

std::string two_turns(const ChatTemplate& chat_template) {
  return rendered(chat_template,
                  {said("user", first_question), said("assistant", sample_answer), said("user", last_question)});
}

std::string plain_samples(const ChatTemplate& chat_template) {
  return one_turn(chat_template) + two_turns(chat_template) +
         rendered(chat_template, {said("system", sample_answer), said("user", first_question)});
}

std::string thought_sample(const ChatTemplate& chat_template) {
  Message answer = said("assistant", sample_answer);
  answer.reasoning.text = sample_thought;
  answer.others["thinking"] = sample_thought;
  return rendered(chat_template, {said("user", first_question), answer});
}

std::string tool_sample(const ChatTemplate& chat_template) {
  Message call = said("assistant", "");
  call.tool_calls = {{"look", Json::object(), "call00001"}};
  Message result = said("tool", sample_answer);
  result.others = {{"tool_call_id", "call00001"}, {"name", "look"}};
  return rendered(chat_template, {said("user", first_question), call, result});
}

/// Up to the end when `after` is empty. Empty when `before` is not there.
std::string between(const std::string& text, std::string_view before, std::string_view after = "") {
  const size_t at = text.rfind(before);
  if (at == std::string::npos) return "";
  const std::string rest = text.substr(at + before.size());
  return after.empty() ? rest : rest.substr(0, rest.find(after));
}

bool is_of_thought(std::string_view token) { return token == think_tag || token == end_think_tag; }

std::vector<TokenId> control_tokens_in(const std::string& text, const Tokenizer& tokenizer) {
  std::vector<TokenId> ids = tokenizer.encode(text, Specials::without);
  std::erase_if(ids, [&](TokenId id) {
    // Some vocabularies add runs of white space as tokens, and a token for unknown text is not written by name.
    const std::string token = tokenizer.token(id);
    return !tokenizer.is_added(id) || chat::is_blank(token) || is_of_thought(token) ||
           text.find(token) == std::string::npos;
  });
  return ids;
}

}  // namespace

std::vector<TokenId> find_ends_of_turn(const ChatTemplate& chat_template, const Tokenizer& tokenizer) {
  const auto tokens_between = [&](const std::string& text, std::string_view before, std::string_view after) {
    return control_tokens_in(between(text, before, after), tokenizer);
  };
  const std::vector<TokenId> last = tokens_between(one_turn(chat_template), sample_answer, "");
  if (last.empty()) return {};
  const std::vector<TokenId> earlier = tokens_between(two_turns(chat_template), sample_answer, last_question);
  if (earlier.empty() || earlier[0] == last[0]) return {last[0]};
  // In gpt-oss, the token that ends an earlier answer also ends a thought, after which the model must go on.
  const std::vector<TokenId> within = tokens_between(thought_sample(chat_template), sample_thought, sample_answer);
  if (std::ranges::count(within, earlier[0]) == 0) return {last[0], earlier[0]};
  // It ends a turn that calls a tool with yet another.
  const std::optional<TokenId> call = tokenizer.id_of("<|call|>");
  return call ? std::vector{last[0], *call} : std::vector{last[0]};
}

std::string find_answer_header(const ChatTemplate& chat_template) {
  const std::string lead = between(two_turns(chat_template), first_question, sample_answer);
  std::string header;
  // White space decodes unevenly around control tokens, so the last word or tag stands for the whole.
  for (const std::string_view piece : chat::split_pieces(lead)) {
    if (is_of_thought(piece)) break;
    if (!chat::is_blank(piece) && (!chat::leading_tag(piece).empty() || chat::leading_tag(header).empty()))
      header = piece;
  }
  return header;
}

std::vector<TokenId> find_turn_tokens(const ChatTemplate& chat_template, const Tokenizer& tokenizer,
                                      const SpecialTokens& special_tokens) {
  std::string samples = plain_samples(chat_template);
  for (const char* name : {"bos_token", "eos_token"}) {
    if (special_tokens.contains(name)) samples += special_tokens.at(name);
  }
  const std::vector<TokenId> plain = control_tokens_in(samples, tokenizer);
  std::set<TokenId> all(plain.begin(), plain.end());
  // The others, such as <tool_response>, lie within a turn, and rows may write them on purpose.
  for (const TokenId id : control_tokens_in(tool_sample(chat_template), tokenizer)) {
    if (tokenizer.is_special(id)) all.insert(id);
  }
  return {all.begin(), all.end()};
}

std::vector<NewToken> tags_to_add(const ChatTemplate& chat_template, const Tokenizer& tokenizer) {
  std::vector<NewToken> tags;
  if (!control_tokens_in(between(two_turns(chat_template), sample_answer, last_question), tokenizer).empty())
    return tags;
  const std::string samples = plain_samples(chat_template);
  for (const std::string_view piece : chat::split_pieces(samples)) {
    const bool is_new_tag =
        !chat::leading_tag(piece).empty() && std::ranges::count(tags, piece, &NewToken::content) == 0;
    if (is_new_tag && piece.starts_with('<') && !is_of_thought(piece)) tags.push_back({std::string(piece)});
  }
  return tags;
}

std::vector<NewToken> control_tokens_of(const Path& folder) {
  std::vector<NewToken> tokens;
  SpecialTokens special_tokens = read_special_tokens(folder);
  const std::optional<ChatTemplate> chat_template = ChatTemplate::of_model(folder, special_tokens);
  if (!chat_template || !holds_tokenizer(folder)) return tokens;
  const Tokenizer theirs = Tokenizer::load(folder);
  for (TokenId id = 0; id < theirs.size(); ++id) {
    const std::string token = theirs.is_added(id) ? theirs.token(id) : "";
    const bool is_used =
        token == special_tokens["eos_token"] || chat_template->source().find(token) != std::string::npos;
    if (is_used && !chat::is_blank(token)) tokens.push_back({token, theirs.is_special(id)});
  }
  return tokens;
}

}  // namespace burnish
