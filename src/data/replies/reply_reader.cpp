#include "data/replies/reply_reader.h"

#include "core/strings.h"
#include "text/reply/formats.h"

namespace burnish {
namespace {

constexpr std::string_view sample_question = "where is it?";
const Json sample_arguments = {{"place", "northward"}};

/// Templates nest calls in lists, and name their parts, in several ways.
void add_calls(const Json& written, std::vector<ToolCall>& calls) {
  if (written.is_array()) {
    for (const Json& one : written) add_calls(one, calls);
  } else if (has(written, "function")) {
    add_calls(written["function"], calls);
  } else {
    const Json& arguments = member(written, has(written, "arguments") ? "arguments" : "parameters");
    if (!arguments.is_object() && !arguments.is_null()) throw InputError("the arguments of a call are no object.");
    calls.push_back({field<std::string>(written, "name"), arguments.is_null() ? Json::object() : arguments});
  }
}

Message message_from(const Json& parsed) {
  Message message{.role = "assistant", .content = field<std::string>(parsed, "content", "")};
  for (const char* key : {"reasoning_content", "thinking", "reasoning"})
    message.reasoning.text += field<std::string>(parsed, key, "");
  if (has(parsed, "tool_calls")) add_calls(parsed["tool_calls"], message.tool_calls);
  return message;
}

bool reads_sample(const ResponseTemplate& response_template, const std::string& sample) {
  try {
    const std::vector<ToolCall> calls = message_from(response_template.parse("", sample)).tool_calls;
    return calls.size() == 1 && calls[0].name == "look" && calls[0].arguments == sample_arguments;
  } catch (const InputError&) {
    return false;
  }
}

/// Null when the model has none.
Json own_response_template(const Path& folder) {
  const Path path = folder / "tokenizer_config.json";
  Json definition = exists(path) ? member(read_json_object(path), "response_template") : Json();
  try {
    if (!definition.is_null()) static_cast<void>(ResponseTemplate(definition));
  } catch (const InputError& error) {
    throw InputError(error.problem(), "Correct it, or remove it to have Burnish find the format by the chat template.")
        .at(path.string() + ": response_template");
  }
  return definition;
}

}  // namespace

ReplyReader::ReplyReader(const Formatter& formatter, std::vector<TokenId> stop_tokens)
    : formatter_(formatter),
      text_(formatter.tokenizer(), formatter.template_source()),
      stop_tokens_(std::move(stop_tokens)) {
  const std::vector<reply::Format>& formats = reply::known_formats();
  auto format = std::ranges::find_if(formats, [&](const reply::Format& one) {
    return reads_sample(ResponseTemplate(one.response_template()), sample_call(one.stop));
  });
  const std::string sample = sample_call(format == formats.end() ? "" : format->stop);
  template_writes_calls_ = !sample.empty();
  if (!template_writes_calls_) {
    format = std::ranges::find_if(formats, [&, source = formatter.template_source()](const reply::Format& one) {
      return !one.marker.empty() && (source.find(one.marker) != npos || tokenizer().id_of(one.marker));
    });
  }
  const bool is_known = format != formats.end();
  // The model's own is of no use with another's chat template, whose calls it cannot read.
  const Json own = own_response_template(formatter.folder());
  const auto suits_template = [&] {
    const auto reads_with = [&](TokenId stop) {
      return reads_sample(ResponseTemplate(own), sample + tokenizer().token(stop));
    };
    return !is_known || !template_writes_calls_ || std::ranges::any_of(stop_tokens_, reads_with);
  };
  is_models_own_ = !own.is_null() && suits_template();
  knows_calls_ = is_models_own_ ? has(own["fields"], "tool_calls") : is_known;
  take_template(is_models_own_ ? own : (is_known ? *format : formats[0]).response_template(),
                is_known ? format->stop : "");
}

std::string ReplyReader::sample_call(const std::string& stop) const {
  const Json place = {{"type", "string"}, {"description", "Where."}};
  const Json parameters = {
      {"type", "object"}, {"properties", {{"place", place}}}, {"required", Json::array({"place"})}};
  const Json function = {{"name", "look"}, {"description", "Looks."}, {"parameters", parameters}};
  const Conversation chat{.messages = {{.role = "user", .content = sample_question},
                                       {.role = "assistant", .tool_calls = {{"look", sample_arguments}}},
                                       {.role = "tool", .content = "Here", .others = {{"name", "look"}}}},
                          .tools = Json::array({{{"type", "function"}, {"function", function}}})};
  std::string text;
  try {
    text = tokenizer().decode(formatter_.chats().prompt(chat), Specials::with);
  } catch (const InputError&) {
    return "";
  }
  const size_t argument = text.rfind(sample_arguments["place"].get<std::string>());
  if (argument == npos) return "";
  size_t end = stop.empty() ? npos : text.find(stop, argument);
  for (const TokenId token : stop_tokens_) {
    if (ends_turn(token)) end = std::min(end, text.find(tokenizer().token(token), argument));
  }
  text.resize(std::min(end, text.size()));
  return text.substr(std::min(text.rfind(sample_question), argument));
}

void ReplyReader::take_template(Json definition, const std::string& stop) {
  if (const auto id = tokenizer().id_of(stop); id && std::ranges::count(stop_tokens_, *id) == 0)
    stop_tokens_.push_back(*id);
  with_calls_.emplace(definition);
  const auto takes_rest = [](const Json& one) { return !has(one, "open") && !has(one, "open_pattern"); };
  if (std::ranges::any_of(definition["fields"], takes_rest)) definition["fields"].erase("tool_calls");
  without_calls_.emplace(definition);
}

bool ReplyReader::ends_turn(TokenId token) const {
  return tokenizer().is_added(token) && std::ranges::count(stop_tokens_, token) > 0;
}

void ReplyReader::require_calls() const {
  if (knows_calls_) return;
  throw InputError("the chat template writes no calls of tools, or none in a format that Burnish can read.",
                   "Name one that does, with --template or --chat_template_path, or describe the format in the "
                   "response_template of tokenizer_config.json.");
}

Message ReplyReader::read(std::span<const TokenId> prompt, std::span<const TokenId> reply, const Json& tools,
                          bool is_whole) const {
  constexpr size_t most_begun = 256;
  const bool has_stop = !reply.empty() && std::ranges::count(stop_tokens_, reply.back()) > 0;
  const std::span<const TokenId> said = reply.first(reply.size() - (has_stop ? 1 : 0));
  try {
    // A model's own template expects the stop token.
    std::string text = text_.decode(is_models_own_ && has_stop && ends_turn(reply.back()) ? reply : said);
    while (!is_whole && text.ends_with("\ufffd")) text.resize(text.size() - 3);
    Message message =
        message_from((tools.empty() ? *without_calls_ : *with_calls_)
                         .parse(text_.decode(prompt.last(std::min(prompt.size(), most_begun))), text, tools, is_whole));
    for (const TokenId token : reply) {
      if (!tokenizer().is_special(token) && !ends_turn(token)) continue;
      for (std::string* part : {&message.content.get_ref<std::string&>(), &message.reasoning.text})
        *part = replaced(std::move(*part), tokenizer().token(token), "");
    }
    return message;
  } catch (const InputError&) {
    if (is_whole && !tools.empty()) return read(prompt, reply, Json());
    return {.role = "assistant", .content = is_whole ? tokenizer().decode(said, Specials::without) : ""};
  }
}

std::vector<TokenId> ReplyReader::prompt(Conversation chat) const {
  bool has_marks = false;
  for (Message& message : chat.messages) {
    if ((message.role != "tool" && message.role != "ipython") || !message.content.is_string()) continue;
    const Json marked = text_.mark(message.content.get<std::string>());
    has_marks = std::exchange(message.content, marked) != marked || has_marks;
  }
  std::vector<TokenId> tokens = formatter_.chats().prompt(chat);
  return has_marks ? text_.encode(text_.decode(tokens)) : tokens;
}

}  // namespace burnish
