#include <fcntl.h>
#include <unistd.h>

#include "cli/commands/commands.h"
#include "cli/commands/generator.h"
#include "core/error.h"
#include "core/strings.h"
#include "train/agreement.h"

namespace burnish {
namespace {

/// Null at the end of the input.
Json next_line(Channel& input, const Invocation& call) {
  const bool is_typed = ::isatty(STDIN_FILENO) == 1;
  if (is_typed && !call.json) call.console.partial_result("> ");
  return from_leader(call.world.all(), [&]() -> std::optional<Json> {
    std::optional<std::string> line = input.receive(1000);
    if (!line) return input.has_ended() ? std::optional(Json()) : std::nullopt;
    if (line->ends_with('\r')) line->pop_back();
    return Json(line->starts_with("\xef\xbb\xbf") ? line->substr(3) : *line);
  });
}

/// A conversation: each line of standard input is a user's turn, and the answer is shown as it is drawn.
class ChatCommand final : public Command {
 public:
  void declare(OptionTable& table) override;
  void run(const Invocation& call) override;

 private:
  Json answer(const Example& prompt, size_t turn, const Invocation& call);

  Generator generator_;
  std::string system_prompt_;
  PromptForm form_;
  KeptCache kept_;
};

void ChatCommand::declare(OptionTable& table) {
  generator_.declare(table, [&] {
    table.option("system_prompt", system_prompt_, "The system's turn, with which the conversation starts.");
    table.option("chat_template_kwargs", form_.template_variables, "Variables for the chat template, as JSON.");
  });
}

void ChatCommand::run(const Invocation& call) {
  generator_.prepare(call, form_);
  const bool is_plain = form_.asks_in_chat == false;
  if (is_plain) call.warn_without_effect({"system_prompt"}, "each line is continued as plain text");
  Json opening = Json::array();
  if (!system_prompt_.empty()) opening.push_back({{"role", "system"}, {"content", system_prompt_}});
  const auto prompt_after = [&](Json& messages, const Json& said) {
    messages.push_back({{"role", "user"}, {"content", said}});
    Example prompt = make_prompt({{"prompt", is_plain ? said : messages}}, form_, generator_.formatter());
    generator_.check_fits(prompt);
    return prompt;
  };
  // A template that cannot be used is found out before the weights are read.
  form_.check();
  Json messages = opening;
  generator_.load(prompt_after(messages, "Hello").total_length() + SamplerLimits().pass_tokens, call);
  messages = opening;
  call.console.note(is_plain ? "Each line is continued by itself. /exit or the end of the input ends."
                             : "Each line is a turn. /clear starts anew, and /exit or the end of the input ends.");

  Channel input(Descriptor(::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)));
  for (size_t turn = 0;;) {
    const Json line = next_line(input, call);
    if (line.is_null() || line == "/exit") return;
    if (line == "/clear") messages = opening;
    if (line == "/clear" || line.get_ref<const std::string&>().empty()) continue;
    std::optional<Example> prompt;
    try {
      prompt = prompt_after(messages, line);
    } catch (const InputError& error) {
      messages.erase(messages.size() - 1);
      call.console.warn("the conversation cannot take this turn: " + error.problem() + "\n/clear starts anew.");
      continue;
    }
    messages.push_back(answer(*prompt, turn++, call));
  }
}

Json ChatCommand::answer(const Example& prompt, size_t turn, const Invocation& call) {
  size_t shown = 0;
  const auto show = [&](const std::string& text) {
    const std::string fresh = text.substr(std::min(std::exchange(shown, std::max(shown, text.size())), text.size()));
    call.console.partial_result(call.console.results().is_terminal ? printable(fresh) : fresh);
  };
  const auto watch = [&](size_t /*index*/, const Completion& so_far) {
    // A character may take several tokens, and is shown only when it is whole.
    if (const std::string text = generator_.text_of(so_far); !call.json && !text.ends_with("\ufffd")) show(text);
  };
  const Example* const only = &prompt;
  const Completion completion =
      generator_.complete({&only, 1}, {.first_prompt = turn, .watch = watch, .kept = &kept_})[0];
  if (!call.json) show(generator_.text_of(completion));
  call.console.result(call.json ? generator_.json_of(completion) : "");
  return generator_.message_of(completion);
}

}  // namespace

std::unique_ptr<Command> make_chat() { return std::make_unique<ChatCommand>(); }

}  // namespace burnish
