#include "method/agents/tool_loop.h"

namespace burnish {

void ToolLoop::add(int64_t number, const Example& prompt, Conversation chat, int64_t room) {
  const int64_t messages = std::ssize(chat.messages);
  rollouts_.push_back({number,
                       LiveChat(reader_, std::move(chat), prompt.tokens),
                       {.example = prompt},
                       room,
                       prompt.length(),
                       messages});
}

bool ToolLoop::end_turn(size_t rollout, const Completion& turn) {
  Rollout& own = rollouts_[rollout];
  own.trajectory.add_turn(own.chat.tokens(), turn.tokens, turn.log_probs);
  own.trajectory.ended = turn.ended;
  const std::vector<ToolCall>& calls = own.chat.add_reply(turn.tokens).tool_calls;
  if (calls.empty() || !turn.ended || own.rounds++ == most_rounds_) return false;
  toolbox_.start(own.number, calls);
  return true;
}

std::vector<std::optional<Dialogue::NextTurn>> ToolLoop::next_turns(std::span<const size_t> rollouts) {
  std::vector<int64_t> numbers;
  for (const size_t index : rollouts) numbers.push_back(rollouts_[index].number);
  std::vector<std::optional<NextTurn>> turns;
  for (const std::vector<Toolbox::Result>& results : toolbox_.collect(numbers)) {
    Rollout& own = rollouts_[rollouts[turns.size()]];
    Trajectory::ToolUse& use = own.trajectory.tool_use;
    use.calls += std::ssize(results);
    use.failures += std::ranges::count_if(results, &Toolbox::Result::has_failed);
    use.lacked_room = !turns.emplace_back(go_on(own, results));
  }
  return turns;
}

std::optional<Dialogue::NextTurn> ToolLoop::go_on(Rollout& rollout, const std::vector<Toolbox::Result>& results) {
  Messages messages;
  for (const auto& [content, has_failed] : results) {
    if (!content) return std::nullopt;
    const ToolCall& call = rollout.chat.chat().messages.back().tool_calls[messages.size()];
    messages.push_back({.role = "tool", .content = *content, .others = {{"name", call.name}}});
  }
  std::optional<LiveChat> next = rollout.chat.followed_by(messages);
  // A template that rewrites the chat may also lengthen it.
  const int64_t left =
      next ? rollout.room - std::max(next->added_tokens(), std::ssize(next->tokens()) - rollout.length) : 0;
  if (left <= 0) return std::nullopt;
  rollout.chat = *std::move(next);
  return NextTurn{rollout.chat.tokens(), left};
}

std::vector<Trajectory> ToolLoop::take_trajectories() {
  std::vector<Trajectory> all;
  for (Rollout& rollout : rollouts_) {
    const Messages& messages = rollout.chat.chat().messages;
    rollout.trajectory.messages = to_line(json_of({messages.begin() + rollout.messages, messages.end()}));
    all.push_back(std::move(rollout.trajectory));
  }
  return all;
}

Metrics tool_metrics(Trajectories trajectories) {
  double calls = 0;
  double failures = 0;
  double overlong = 0;
  for (const Trajectory& trajectory : trajectories) {
    calls += static_cast<double>(trajectory.tool_use.calls);
    failures += static_cast<double>(trajectory.tool_use.failures);
    overlong += trajectory.tool_use.lacked_room ? 1 : 0;
  }
  const auto count = static_cast<double>(trajectories.size());
  return {{"tools/call_frequency", calls / count},
          {"tools/failure_frequency", failures / std::max(calls, 1.0)},
          {"tools/overlong_ratio", overlong / count}};
}

}  // namespace burnish
