#include "serve/request.h"

#include <fmt/format.h>

#include "core/strings.h"
#include "data/forms/chat_forms.h"
#include "data/forms/row_fields.h"
#include "train/stops.h"

namespace burnish {
namespace {

constexpr size_t most_choices = 1024;
constexpr int64_t most_ranked = 20;
constexpr size_t most_stops = 16;
constexpr size_t longest_stop = 1024;

using FieldNames = std::initializer_list<std::string_view>;

const FieldNames sampling_fields = {
    "temperature",       "top_p",      "top_k",          "min_p",      "repetition_penalty", "presence_penalty",
    "frequency_penalty", "logit_bias", "stop_token_ids", "ignore_eos", "min_tokens"};
const FieldNames common_fields = {
    "model", "n", "max_tokens", "stop", "seed", "logprobs", "stream", "stream_options", "return_token_ids"};
const FieldNames chat_fields = {"messages",
                                "tools",
                                "tool_choice",
                                "parallel_tool_calls",
                                "max_completion_tokens",
                                "top_logprobs",
                                "reasoning_effort",
                                "chat_template_kwargs"};
const FieldNames completion_fields = {"prompt", "echo", "add_special_tokens"};
/// These are for a provider's accounts, and change no answer.
const FieldNames idle_fields = {"user", "metadata", "store", "service_tier", "safety_identifier", "prompt_cache_key"};

void refuse_other_fields(const Json& body, bool is_chat) {
  static const Json neutral = {
      {"response_format", {{"type", "text"}}}, {"best_of", 1}, {"suffix", ""}, {"echo", false}};
  std::vector<std::string> known;
  for (const FieldNames names :
       {sampling_fields, common_fields, idle_fields, is_chat ? chat_fields : completion_fields})
    known.insert(known.end(), names.begin(), names.end());
  for (const auto& [key, value] : body.items()) {
    if (value.is_null() || value == member(neutral, key) || std::ranges::count(known, key) > 0) continue;
    const auto guess = nearest(key, known);
    throw InputError(fmt::format("the field {} is not supported here.", in_quotes(key)),
                     guess ? fmt::format("Leave it out, unless you meant {}.", *guess) : "Leave it out.");
  }
}

template <class Number>
Number bounded(const Json& body, std::string_view key, Number fallback, double least, double most) {
  const auto value = field<Number>(body, key, fallback);
  if (has(body, key) && (static_cast<double>(value) < least || static_cast<double>(value) > most))
    throw wrong_field(body, key, fmt::format("from {} to {}", least, most));
  return value;
}

TokenId token_in(const Json& value, std::string_view key, const ServedModel& model) {
  const int64_t vocabulary = model.policy.config().vocabulary;
  if (value.is_number_integer() && value >= 0 && value < vocabulary) return value.get<TokenId>();
  throw InputError(fmt::format("{} has {}, which is no token of this model.", key, describe(value)),
                   fmt::format("Give whole numbers below {}.", vocabulary));
}

}  // namespace

Sampling sampling_of(const Json& fields, const ServedModel& model) {
  Sampling own = model.sampling;
  own.has_turns = false;
  own.max_new_tokens = std::max<int64_t>(field(fields, "max_tokens", own.max_new_tokens), 1);
  own.min_new_tokens = bounded(fields, "min_tokens", own.min_new_tokens, 0, ServedModel::unlimited);
  own.temperature = bounded(fields, "temperature", own.temperature, 0, 100);
  own.top_k = std::max<int64_t>(bounded(fields, "top_k", own.top_k, -1, 1 << 30), 0);
  // OpenAI's 0 leaves the likeliest token.
  own.top_p = std::max(bounded(fields, "top_p", own.top_p, 0, 1), 1e-9);
  own.min_p = bounded(fields, "min_p", own.min_p, 0, 1);
  own.repetition_penalty = bounded(fields, "repetition_penalty", own.repetition_penalty, 0.01, 100);
  own.presence_penalty = bounded(fields, "presence_penalty", own.presence_penalty, -2, 2);
  own.frequency_penalty = bounded(fields, "frequency_penalty", own.frequency_penalty, -2, 2);
  const Json& biases = member(fields, "logit_bias");
  if (!biases.is_null() && !biases.is_object()) throw wrong_field(fields, "logit_bias", "an object");
  for (const auto& [key, bias] : biases.items())
    own.logit_bias[token_in(Json::parse(key, nullptr, false), "logit_bias", model)] =
        static_cast<float>(bounded(biases, key, 0.0, -100, 100));
  if (field(fields, "ignore_eos", false)) own.stop_tokens.clear();
  for (const Json& id : member(fields, "stop_token_ids"))
    own.stop_tokens.push_back(token_in(id, "stop_token_ids", model));
  // With min_tokens, they could leave no token to draw.
  if (member(fields, "stop_token_ids").size() > most_stops)
    throw wrong_field(fields, "stop_token_ids", fmt::format("at most {} ids", most_stops));
  stop_at(fields.value("stop", std::vector<std::string>()), model.formatter.tokenizer(), own);
  if (has(fields, "top_logprobs"))
    own.top_log_probs = std::min(field<int64_t>(fields, "top_logprobs"), model.policy.config().vocabulary);
  own.ranks_prompt = own.top_log_probs && field(fields, "echo", false);
  return own;
}

ApiRequest::ApiRequest(const Json& body, bool to_chat, const ServedModel& model) : is_chat(to_chat) {
  refuse_other_fields(body, is_chat);
  samples = bounded<int64_t>(body, "n", 1, 1, most_choices);
  if (has(body, "seed")) seed = field<int64_t>(body, "seed");
  streams = field(body, "stream", false);
  streams_usage = field(member(body, "stream_options"), "include_usage", false);
  echoes = field(body, "echo", false);
  wants_token_ids = field(body, "return_token_ids", false);
  read_sampling(body, model);
  is_chat ? read_chat(body, model) : read_prompts(body, model);
}

void ApiRequest::read_sampling(const Json& body, const ServedModel& model) {
  for (const std::string_view key : sampling_fields) {
    if (has(body, key)) sampling[key] = body[key];
  }
  for (const char* key : {"max_tokens", "max_completion_tokens"}) {
    if (has(body, key))
      sampling["max_tokens"] = *(max_tokens = bounded<int64_t>(body, key, 0, echoes ? 0 : 1, 1 << 30));
  }
  constexpr int64_t usual_completion = 16;
  if (!max_tokens && !is_chat && model.sampling.max_new_tokens == ServedModel::unlimited)
    sampling["max_tokens"] = usual_completion;

  // A single text is its own only item.
  for (const Json& stop : member(body, "stop")) {
    if (!stop.is_string() || stop.get_ref<const std::string&>().size() > longest_stop || stops.size() == most_stops)
      throw wrong_field(body, "stop", fmt::format("at most {} texts of up to {} bytes", most_stops, longest_stop));
    if (!stop.get_ref<const std::string&>().empty()) stops.push_back(stop);
  }
  if (is_chat ? field(body, "logprobs", false) : has(body, "logprobs"))
    sampling["top_logprobs"] =
        *(top_log_probs = bounded<int64_t>(body, is_chat ? "top_logprobs" : "logprobs", 0, 0, most_ranked));
  if (is_set(body, "top_logprobs") && !top_log_probs)
    throw InputError("top_logprobs is set, but logprobs is not.", "Set it to true.");
  sampling["stop"] = stops;
  sampling["echo"] = echoes;
  static_cast<void>(sampling_of(sampling, model));
}

void ApiRequest::read_chat(const Json& body, const ServedModel& model) {
  static_cast<void>(model.formatter.chats());
  const Json& choice = member(body, "tool_choice");
  if (!choice.is_null() && choice != "auto" && choice != "none")
    throw wrong_field(body, "tool_choice", R"("auto" or "none", since no call can be forced)");
  chat = conversation_field(body, "messages");
  if (choice == "none") chat.tools = nullptr;
  if (has(body, "reasoning_effort")) {
    if (model.formatter.template_source().find("reasoning_effort") == npos)
      throw InputError("the model's chat template has no reasoning_effort.", "Leave it out.");
    chat.variables["reasoning_effort"] = field<std::string>(body, "reasoning_effort");
  }
  if (!model.template_variables.empty()) {
    const Json usual = parse_json(model.template_variables, "chat_template_kwargs");
    for (const auto& [name, value] : usual.items()) chat.variables.emplace(name, Json(value));
  }
  if (!chat.tools.empty()) model.reader->require_calls();
  allows_several_calls = field(body, "parallel_tool_calls", true);
  prompts.push_back(model.formatter.as_prompt(model.reader->prompt(chat)));
}

void ApiRequest::read_prompts(const Json& body, const ServedModel& model) {
  const Json& given = member(body, "prompt");
  const bool is_one = !given.is_array() || given.empty() || given[0].is_number();
  if (!is_one && given.size() * samples > most_choices)
    throw InputError(fmt::format("the request asks for more than {} completions.", most_choices),
                     "Send its prompts in several.");
  if (echoes && model.formatter.decoder_start())
    throw InputError("an encoder-decoder has no prompt to echo.", "Leave echo out.");
  const bool adds_specials = field(body, "add_special_tokens", true);
  for (const Json& one : is_one ? Json::array({given}) : given) {
    if (!one.is_string() && !one.is_array())
      throw wrong_field(body, "prompt", "text, a list of token ids, or a list of those");
    if (one.is_string() && adds_specials) {
      prompts.push_back(model.formatter.encode_prompt(one.get_ref<const std::string&>()));
    } else if (one.is_string()) {
      prompts.push_back(
          model.formatter.as_prompt(model.formatter.tokenizer().encode(one.get<std::string>(), Specials::without)));
    } else {
      std::vector<TokenId> tokens;
      for (const Json& id : one) tokens.push_back(token_in(id, "prompt", model));
      prompts.push_back(model.formatter.as_prompt(std::move(tokens)));
    }
  }
}

void ApiRequest::check_lengths(const ServedModel& model) const {
  const int64_t most = *model.sampling.max_length;
  for (const Example& prompt : prompts) {
    if (prompt.length() + max_tokens.value_or(1) > most || prompt.side_input.rows() > most) {
      throw InputError(
          fmt::format("the prompt has {}, and the completion needs {} more, but the maximum context length is {}.",
                      counted(prompt.total_length(), "token"), with_commas(max_tokens.value_or(1)), with_commas(most)),
          "Shorten the prompt, lower max_tokens, or raise the server's max_model_len.");
    }
    model.policy.config().check_fits(prompt);
  }
}

}  // namespace burnish
