#include "serve/response.h"

#include <fmt/format.h>

#include "core/strings.h"
#include "serve/log_prob_lists.h"

namespace burnish {
namespace {

/// Up to the first stop. A text that still grows also loses what could become one, or a character.
std::string before_stops(std::string text, std::span<const std::string> stops, bool is_whole) {
  while (!is_whole && text.ends_with("\ufffd")) text.resize(text.size() - 3);
  size_t end = text.size();
  for (const std::string_view stop : stops) {
    end = std::min(end, text.find(stop));
    for (size_t length = 1; !is_whole && length < stop.size(); ++length) {
      if (text.ends_with(stop.substr(0, length))) end = std::min(end, text.size() - length);
    }
  }
  text.resize(end);
  return text;
}

/// Of the whole characters with which both start.
size_t common_length(const std::string& text, const std::string& other) {
  size_t common = std::ranges::mismatch(text, other).in1 - text.begin();
  while (common > 0 && (text[common] & 0xc0) == 0x80) --common;
  return common;
}

/// What `text` has beyond `written`, which then has it too. A stream cannot take anything back.
std::string take_new(const std::string& text, std::string& written) {
  if (written.starts_with(text)) return "";
  const size_t common = common_length(text, written);
  written = text;
  return text.substr(common);
}

}  // namespace

ApiResponse::ApiResponse(const ApiRequest& request, const ServedModel& model, RandomKey key)
    : request_(request),
      model_(model),
      sampling_(sampling_of(request.sampling, model)),
      key_(key),
      written_(request.choices()) {}

/// The sampler draws a token even for a request that only wants its prompt scored.
std::span<const TokenId> ApiResponse::tokens_of(const Completion& completion) const {
  return std::span(completion.tokens).first(request_.max_tokens == 0 ? 0 : completion.tokens.size());
}

Message ApiResponse::message_of(size_t index, const RequestProgress::Sequence& sequence) const {
  const std::vector<TokenId>& prompt = request_.prompts[index / request_.samples].tokens;
  const std::span<const TokenId> tokens = tokens_of(sequence.completion);
  const Tokenizer& tokenizer = model_.formatter.tokenizer();
  Message message;
  if (request_.is_chat) {
    const bool ends_turn = !tokens.empty() && model_.reader->ends_turn(tokens.back());
    const auto read = [&](const Json& tools) {
      return model_.reader->read(prompt, ends_turn ? tokens : sampling_.without_stop(tokens), tools, sequence.is_done);
    };
    // A call that was cut off must not be made.
    message = read(sequence.is_done && !sequence.completion.ended ? Json() : request_.chat.tools);
    if (!sequence.is_done && !request_.chat.tools.empty()) {
      // Its calls may yet turn out to be content, and then come before any text that follows them.
      auto& content = message.content.get_ref<std::string&>();
      content.resize(common_length(content, read(Json()).content.get<std::string>()));
    }
    if (!request_.allows_several_calls && !message.tool_calls.empty()) message.tool_calls.resize(1);
  } else {
    message.content = tokenizer.decode_after(prompt, sampling_.without_stop(tokens), Specials::without);
  }
  message.reasoning.text = before_stops(message.reasoning.text, request_.stops, sequence.is_done);
  message.content = (request_.echoes ? tokenizer.decode(prompt, Specials::without) : "") +
                    before_stops(message.content.get<std::string>(), request_.stops, sequence.is_done);
  return message;
}

Json ApiResponse::calls_of(const Message& message, size_t index) const {
  Json all = Json::array();
  for (const ToolCall& call : message.tool_calls) {
    // Mistral's templates take only nine letters and digits.
    const std::string id = fmt::format("{:09x}", key_.with(index).bits(all.size()) >> 28);
    all.push_back({{"id", id},
                   {"type", "function"},
                   {"function", {{"name", call.name}, {"arguments", to_line(call.arguments)}}}});
    if (request_.streams) all.back()["index"] = all.size() - 1;
  }
  return all;
}

Json ApiResponse::rest_of(size_t index, const RequestProgress::Sequence& sequence) {
  Written& written = written_[index];
  const Completion& completion = sequence.completion;
  const std::vector<TokenId>& prompt = request_.prompts[index / request_.samples].tokens;
  const Message message = message_of(index, sequence);
  const bool is_first = written.tokens == 0;
  // A later call may still be malformed, and then none counts.
  const bool has_calls = sequence.is_done && !message.tool_calls.empty();
  const std::string content = take_new(message.content.get<std::string>(), written.content);

  Json choice = {{"index", index}};
  if (request_.is_chat) {
    Json& own = choice[request_.streams ? "delta" : "message"];
    if (is_first) own["role"] = "assistant";
    own["content"] = has_calls && content.empty() ? Json() : Json(content);
    // Clients know it by one name or the other.
    if (const std::string thought = take_new(message.reasoning.text, written.reasoning); !thought.empty())
      own.update({{"reasoning_content", thought}, {"reasoning", thought}});
    if (has_calls) own["tool_calls"] = calls_of(message, index);
  } else {
    choice["text"] = content;
  }

  const std::span<const TokenId> tokens = tokens_of(completion).subspan(written.tokens);
  const size_t size = sampling_.ranking_size();
  std::vector<Choice> rankings = is_first ? completion.prompt_rankings : std::vector<Choice>();
  std::ranges::copy(std::span(completion.rankings).subspan(written.tokens * size, tokens.size() * size),
                    std::back_inserter(rankings));
  const Tokenizer& tokenizer = model_.formatter.tokenizer();
  const auto unranked = is_first && request_.echoes ? std::optional(prompt[0]) : std::nullopt;
  choice["logprobs"] = size == 0 ? Json()
                       : request_.is_chat
                           ? chat_log_probs(rankings, size, tokenizer)
                           : completion_log_probs(unranked, rankings, size, tokenizer, written.characters);
  const bool has_stopped = completion.ended && request_.max_tokens != 0;
  choice["finish_reason"] = !sequence.is_done ? Json()
                                              : Json(has_calls     ? "tool_calls"
                                                     : has_stopped ? "stop"
                                                                   : "length");
  if (request_.wants_token_ids) choice["token_ids"] = tokens;
  if (request_.wants_token_ids && is_first && !request_.is_chat) choice["prompt_token_ids"] = prompt;
  written.tokens = completion.tokens.size();
  written.is_done = sequence.is_done;
  return choice;
}

Json ApiResponse::with_choices(Json choices) const {
  return {{"id", fmt::format("{}cmpl-{:016x}", request_.is_chat ? "chat" : "", key_.bits())},
          {"object", !request_.is_chat  ? "text_completion"
                     : request_.streams ? "chat.completion.chunk"
                                        : "chat.completion"},
          {"created", created_},
          {"model", model_.name},
          {"choices", std::move(choices)}};
}

Json ApiResponse::usage_of(const RequestProgress& progress) const {
  int64_t read = 0;
  int64_t drawn = 0;
  for (const Example& prompt : request_.prompts) read += prompt.total_length();
  for (const auto& [completion, is_done] : progress.sequences) drawn += std::ssize(tokens_of(completion));
  return {{"prompt_tokens", read}, {"completion_tokens", drawn}, {"total_tokens", read + drawn}};
}

Json ApiResponse::whole(const RequestProgress& progress) {
  Json choices = Json::array();
  for (const RequestProgress::Sequence& sequence : progress.sequences)
    choices.push_back(rest_of(choices.size(), sequence));
  Json all = with_choices(std::move(choices));
  all["usage"] = usage_of(progress);
  if (request_.wants_token_ids && request_.is_chat) all["prompt_token_ids"] = request_.prompts[0].tokens;
  return all;
}

std::vector<Json> ApiResponse::chunks(const RequestProgress& progress) {
  std::vector<Json> all;
  for (size_t index = 0; index < written_.size(); ++index) {
    const RequestProgress::Sequence& sequence = progress.sequences[index];
    const size_t before = written_[index].tokens;
    // Each chunk reads the whole reply again, so those of a long one have several tokens.
    if (written_[index].is_done || (!sequence.is_done && sequence.completion.tokens.size() <= before + before / 512))
      continue;
    all.push_back(with_choices(Json::array({rest_of(index, sequence)})));
    if (request_.wants_token_ids && request_.is_chat && before == 0)
      all.back()["prompt_token_ids"] = request_.prompts[0].tokens;
  }
  if (progress.is_done() && request_.streams_usage)
    all.emplace_back(with_choices(Json::array()))["usage"] = usage_of(progress);
  return all;
}

}  // namespace burnish
