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
  void start_turn(const Example& prompt, size_t turn);
  Json answer(const Invocation& call);

  Generator generator_;
  std::string system_prompt_;
  PromptForm form_;
  Sampling sampling_;
  /// It keeps the cache of the conversation's one sequence, up to this length.
  std::optional<Sampler> sampler_;
  int64_t length_ = 0;
  Sampler::Ticket ticket_ = 0;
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
    generator_.config().check_fits(prompt);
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
    start_turn(*prompt, turn++);
    messages.push_back(answer(call));
  }
}

void ChatCommand::start_turn(const Example& prompt, size_t turn) {
  const int64_t most = most_new_tokens(prompt, generator_.sampling(), generator_.config().position_limit());
  const int64_t needed = prompt.total_length() + most;
  if (needed <= length_ && prompt.side_input.empty())
    return sampler_->resume(ticket_, prompt.tokens, most, generator_.key().with(turn).with(0));
  sampler_.reset();
  sampling_ = generator_.sampling();
  sampling_.has_turns = true;
  length_ = std::max(length_, needed + std::max<int64_t>(prompt.total_length(), 2048));
  sampler_.emplace(generator_.policy(), length_, 1, sampling_, generator_.settings());
  ticket_ = sampler_->submit(prompt, sampling_, generator_.key().with(turn).with(0));
}

Json ChatCommand::answer(const Invocation& call) {
  size_t shown = 0;
  const auto show = [&](const std::string& text) {
    const std::string fresh = text.substr(std::min(std::exchange(shown, std::max(shown, text.size())), text.size()));
    call.console.partial_result(call.console.results().is_terminal ? printable(fresh) : fresh);
  };
  const Generation& generation = (*sampler_)[ticket_];
  const Completion& completion = generation.completion;
  while (!generation.is_done()) {
    sampler_->step(1);
    // A character may take several tokens, and is shown only when it is whole.
    if (const std::string text = call.json ? "" : generator_.text_of(completion); !text.ends_with("\ufffd")) show(text);
  }
  if (!call.json) show(generator_.text_of(completion));
  call.console.result(call.json ? to_line(generator_.json_of(completion)) : "");
  return generator_.message_of(completion);
}

}  // namespace

std::unique_ptr<Command> make_chat() { return std::make_unique<ChatCommand>(); }

}  // namespace burnish
