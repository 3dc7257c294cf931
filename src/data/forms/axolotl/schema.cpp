#include "data/forms/axolotl/schema.h"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "core/strings.h"
#include "data/forms/row_fields.h"
#include "io/formats/json_keys.h"

namespace burnish {
namespace {

/// Stanford Alpaca's two prompts, in the frame of a style.
Json alpaca_formats(const char* system, const char* with_input, const char* without_input) {
  const std::string task = "Below is an instruction that describes a task";
  const std::string request = ". Write a response that appropriately completes the request.";
  const auto after = [&](const std::string& preamble) { return replaced(system, "{system}", preamble); };
  return {{"format", after(task + ", paired with an input that provides further context" + request) + with_input},
          {"no_input_format", after(task + request) + without_input},
          {"field_system", ""}};
}

Json alpaca_style(std::string_view style) {
  if (style.empty() || style == ":instruct") {
    return alpaca_formats("{system}\n\n", "### Instruction:\n{instruction}\n\n### Input:\n{input}\n\n### Response:\n",
                          "### Instruction:\n{instruction}\n\n### Response:\n");
  }
  if (style == ":chat")
    return alpaca_formats("SYSTEM: {system}\n",
                          "USER: {instruction}\n{input}\nASSISTANT:", "USER: {instruction}\nASSISTANT:");
  if (style == ":chatml") {
    return alpaca_formats("<|im_start|>system\n{system}<|im_end|>\n",
                          "<|im_start|>user\n{instruction}\n{input}<|im_end|>\n<|im_start|>assistant\n",
                          "<|im_start|>user\n{instruction}<|im_end|>\n<|im_start|>assistant\n");
  }
  if (style == ":phi") {
    return alpaca_formats("<|system|>\n{system}<|end|>\n", "<|user|>\n{instruction}<|end|>{input}<|assistant|>",
                          "<|user|>\n{instruction}<|end|>\n<|assistant|>\n");
  }
  return {};
}

/// Where the prompt may be, for a type of pairs or of labelled answers. With no column, it is what the answers share.
const std::vector<std::string>* prompt_columns_of(std::string type) {
  static const std::map<std::string, std::vector<std::string>> columns = {
      {"chat_template.default", {"messages"}},
      {"chat_template.argilla", {}},
      {"chat_template.argilla_chat", {}},
      {"bradley_terry.chat_template", {"input"}},
      {"chatml.default", {"prompt", "input", "question", "instruction"}},
      {"chatml.argilla", {"instruction"}},
      {"chatml.argilla_chat", {}},
      {"chatml.icr", {"input"}},
      {"chatml.intel", {"question"}},
      {"chatml.prompt_pairs", {"prompt"}},
      {"chatml.ultra", {"prompt"}}};
  if (type.starts_with("llama3.")) type.replace(0, type.find('.'), "chatml");
  const auto found = columns.find(type);
  return found == columns.end() ? nullptr : &found->second;
}

}  // namespace

std::unique_ptr<RowSchema> axolotl_schema(const Json& keys) {
  const auto alone = [&](const Json& formats) {
    refuse_other_keys(keys, {"type"}, "an entry of this type");
    return axolotl_instructions(formats);
  };
  if (keys["type"].is_object()) return alone(keys["type"]);
  const auto type = field<std::string>(keys, "type");
  if (type == "chat_template") return axolotl_chats(keys);
  if (type == "completion" || type == "pretrain") return axolotl_texts(keys);
  if (const auto* columns = prompt_columns_of(type)) return axolotl_preferences(keys, *columns);
  constexpr std::string_view alpaca = "alpaca";
  if (const Json formats = type.starts_with(alpaca) ? alpaca_style(type.substr(alpaca.size())) : Json();
      !formats.is_null())
    return alone(formats);
  throw InputError(fmt::format("type is {}, which is no form of rows that Burnish reads.", in_quotes(type)),
                   "Use chat_template, alpaca, completion or chat_template.default. If the type is Python code, run "
                   "it over the rows once, save them, and leave type out.");
}

Json marked_as_axolotl(Json made, const Json& row, const std::vector<std::string>& read) {
  made[axolotl_key] = true;
  for (const std::string& name : text_columns(row)) {
    if (std::ranges::count(read, name) == 0) made[passed_over_key].push_back(name);
  }
  return made;
}

}  // namespace burnish
