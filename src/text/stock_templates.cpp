#include "text/stock_templates.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/error.h"
#include "core/strings.h"

namespace burnish {
namespace {

/// A format's plain turns, as pieces of Jinja. A turn sees `role` and `text`.
struct Stock {
  std::string_view name;
  std::string_view opening;
  std::string_view turn;
  std::string_view prompt;
  /// A model's own template that has this text is of the same format, and also knows its tools and thoughts.
  std::string_view mark;
};

constexpr std::string_view bos = "{{ bos_token }}";

constexpr std::string_view chatml_turn = "<|im_start|>{{ role }}\n{{ text }}<|im_end|>\n";
constexpr std::string_view chatml_prompt = "<|im_start|>assistant\n";
constexpr std::string_view qwen_opening =
    "{% if messages[0]['role'] != 'system' %}<|im_start|>system\n"
    "You are Qwen, created by Alibaba Cloud. You are a helpful assistant.<|im_end|>\n{% endif %}";
constexpr std::string_view thinking_turn =
    "<|im_start|>{{ role }}\n"
    "{% if role == 'assistant' and loop.last and '</think>' not in text %}<think>\n\n</think>\n\n{% endif %}"
    "{{ text }}<|im_end|>\n";

constexpr std::string_view gemma_turn =
    "{% if role != 'system' or not loop.first %}<start_of_turn>{{ 'model' if role == 'assistant' else role }}\n"
    "{% if loop.index == 2 and messages[0]['role'] == 'system' %}{{ messages[0]['content'] }}\n\n{% endif %}"
    "{{ text | trim }}<end_of_turn>\n{% endif %}";
constexpr std::string_view gemma_prompt = "<start_of_turn>model\n";
constexpr std::string_view gemma4_turn =
    "<|turn>{{ 'model' if role == 'assistant' else role }}\n{{ text | trim }}<turn|>\n";

constexpr std::string_view phi_turn = "<|{{ role }}|>\n{{ text }}<|end|>\n";

constexpr auto stocks = std::to_array<Stock>({
    {"alpaca", bos,
     "{% if role == 'system' %}{{ text }}{% elif role == 'user' %}### Instruction:\n{{ text }}"
     "{% elif role == 'assistant' %}### Response:\n{{ text }}{{ eos_token }}{% endif %}"
     "{% if not loop.last %}{{ '\\n\\n' }}{% endif %}",
     "{{ '\\n\\n' }}### Response:\n"},
    {"chatml", "", chatml_turn, chatml_prompt},
    {"cohere", bos,
     "<|START_OF_TURN_TOKEN|><|{{ 'CHATBOT' if role == 'assistant' else role | upper }}_TOKEN|>"
     "{{ text if role == 'system' else text | trim }}<|END_OF_TURN_TOKEN|>",
     "<|START_OF_TURN_TOKEN|><|CHATBOT_TOKEN|>"},
    {"deepseek_v2", bos,
     "{% if role == 'system' %}{{ text }}\n\n{% elif role == 'user' %}<｜User｜>{{ text }}"
     "{% elif role == 'assistant' %}<｜Assistant｜>{{ text }}{{ eos_token }}{% endif %}",
     "<｜Assistant｜>"},
    {"deepseek_v3", bos,
     "{% if role == 'system' %}{{ text }}{% elif role == 'user' %}<｜User｜>{{ text }}"
     "{% elif role == 'assistant' %}<｜Assistant｜>{{ text }}<｜end▁of▁sentence｜>{% endif %}",
     "<｜Assistant｜>", "<｜tool▁calls▁begin｜>"},
    {"falcon_h1", bos, chatml_turn, chatml_prompt},
    {"gemma", bos, gemma_turn, gemma_prompt},
    {"gemma3", bos, gemma_turn, gemma_prompt},
    {"gemma3n", bos, gemma_turn, gemma_prompt},
    {"gemma4", bos, gemma4_turn, "<|turn>model\n", "<|turn>"},
    {"gemma4_unified", bos, gemma4_turn, "<|turn>model\n", "<|turn>"},
    {"llama3", bos, "<|start_header_id|>{{ role }}<|end_header_id|>\n\n{{ text | trim }}<|eot_id|>",
     "<|start_header_id|>assistant<|end_header_id|>\n\n"},
    {"llama4", bos,
     "<|header_start|>{{ role }}<|header_end|>\n\n{{ text | trim if role == 'system' else text }}<|eot|>",
     "<|header_start|>assistant<|header_end|>\n\n", "<|header_start|>"},
    {"phi_3", bos, phi_turn, "<|assistant|>\n"},
    {"phi_35", "", phi_turn, "<|assistant|>\n"},
    {"qwen_25", qwen_opening, chatml_turn, chatml_prompt, "You are Qwen, created by Alibaba Cloud"},
    {"qwen3", "", thinking_turn, chatml_prompt, "<|im_start|>' + message.role + '\\n<think>"},
    {"qwen3_5", "", thinking_turn, chatml_prompt, "<parameter="},
});

std::string jinja_of(const Stock& stock) {
  return std::string(stock.opening) +
         "{% for message in messages %}{% set role = message['role'] %}{% set text = message['content'] %}" +
         std::string(stock.turn) + "{% endfor %}{% if add_generation_prompt %}" + std::string(stock.prompt) +
         "{% endif %}";
}

}  // namespace

std::vector<std::string> stock_template_names() {
  std::vector<std::string> names(stocks.size());
  std::ranges::transform(stocks, names.begin(), [](const Stock& stock) { return std::string(stock.name); });
  return names;
}

std::optional<std::string> chat_template_for(const std::string& option, std::string_view own) {
  if (option.find('{') != npos && option.find("messages") != npos) return option;
  if (option == "tokenizer_default") return std::nullopt;
  constexpr std::string_view fallback = "tokenizer_default_fallback_";
  const bool prefers_own = option.starts_with(fallback);
  const std::string name = option.substr(prefers_own ? fallback.size() : 0);
  const auto* const stock = std::ranges::find(stocks, name, &Stock::name);
  if (prefers_own && !own.empty()) return std::nullopt;
  if (stock == stocks.end()) {
    throw InputError(
        fmt::format("chat_template is {}, which is neither a Jinja template nor a format that Burnish writes.",
                    in_quotes(option)),
        fmt::format("Leave it out to use the model's own, give chat_template_path a file or a model to take one from, "
                    "or choose from: {}.",
                    fmt::join(stock_template_names(), ", ")));
  }
  if (!stock->mark.empty() && own.find(stock->mark) != npos) return std::nullopt;
  return jinja_of(*stock);
}

}  // namespace burnish
