#include "export/modelfile.h"

#include <fmt/format.h>

#include "core/strings.h"

namespace burnish {
namespace {

/// What a template writes before, between and after the texts of messages with these roles, up to the model's answer.
std::vector<std::string> markup_around(const ChatTemplate& chat_template, const std::vector<std::string>& roles) {
  const auto text_of = [](size_t index) { return fmt::format("BurnishMessage{}", index); };
  Chat chat{.add_generation_prompt = true};
  for (size_t i = 0; i < roles.size(); ++i) chat.messages.push_back({{"role", roles[i]}, {"content", text_of(i)}});
  std::string rest = chat_template.render(chat);
  std::vector<std::string> pieces;
  for (size_t i = 0; i < roles.size(); ++i) {
    const size_t place = rest.find(text_of(i));
    if (place == npos) throw InputError(fmt::format("the chat template leaves out or moves a {} message.", roles[i]));
    pieces.push_back(rest.substr(0, place));
    rest.erase(0, place + text_of(i).size());
  }
  pieces.push_back(rest);
  return pieces;
}

/// Text that Go's templates and a Modelfile's quotes both leave as it is.
std::string go_literal(const std::string& text) {
  return replaced(replaced(text, "{{", R"({{ "{{" }})"), R"(""")", R"({{ "\x22\x22\x22" }})");
}

std::string go_template(const Formatter& formatter) {
  SpecialTokens named = read_special_tokens(formatter.folder());
  named["eos_token"] = formatter.tokenizer().token(formatter.eos());
  const ChatTemplate chat_template(formatter.template_source(), "the chat template", named, formatter.now());
  // Ollama puts the tokenizer's own first token in front.
  const std::string opening = formatter.tokenizer().decode(formatter.encode_opening(""), Specials::with);
  const auto start = [&](const std::string& text) {
    return go_literal(text.starts_with(opening) ? text.substr(opening.size()) : text);
  };
  const std::vector<std::string> turns = markup_around(chat_template, {"user", "assistant", "user"});
  std::string head = start(turns[0]);
  try {
    const std::vector<std::string> system = markup_around(chat_template, {"system", "user"});
    head = "{{ if .System }}" + start(system[0]) + "{{ .System }}" + go_literal(system[1]) + "{{ else }}" + head +
           "{{ end }}";
  } catch (const InputError&) {
    // A model without the role reads such a message as the start of the user's.
    head += "{{ if .System }}{{ .System }}\n\n{{ end }}";
  }
  const std::string unless_last = "{{ if gt (len (slice $.Messages $i)) 1 }}";
  return head + R"({{ range $i, $message := .Messages }}{{ if eq .Role "user" }}{{ .Content }})" + unless_last +
         go_literal(turns[1]) + "{{ else }}" + go_literal(turns[3]) +
         R"({{ end }}{{ else if eq .Role "assistant" }}{{ .Content }})" + unless_last + go_literal(turns[2]) +
         "{{ end }}{{ end }}{{ end }}";
}

}  // namespace

std::string ollama_modelfile(const std::string& file_name, const Formatter& formatter,
                             std::span<const TokenId> stop_tokens, const Warn& warn) {
  std::string text = fmt::format("FROM \"./{}\"\n", file_name);
  try {
    if (!formatter.template_source().empty()) text += fmt::format("TEMPLATE \"\"\"{}\"\"\"\n", go_template(formatter));
  } catch (const InputError& error) {
    warn("the Modelfile has no TEMPLATE, so Ollama will pick one: " + error.problem());
  }
  for (const TokenId stop : stop_tokens) {
    const std::string word = formatter.tokenizer().decode({&stop, 1}, Specials::with);
    if (!word.empty()) text += fmt::format("PARAMETER stop \"{}\"\n", word);
  }
  return text;
}

}  // namespace burnish
