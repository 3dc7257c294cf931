#pragma once

#include <optional>
#include <vector>

#include "data/replies/live_chat.h"
#include "method/agents/toolbox.h"
#include "objective/trajectory.h"
#include "sampler/rollouts.h"

namespace burnish {

/// Answers the calls in a batch of rollouts, and keeps their trajectories. A rollout ends with a turn that has no call
/// or is cut off, after `most_rounds` of results, or when those would leave no room for another turn.
class ToolLoop final : public Dialogue {
 public:
  ToolLoop(const ReplyReader& reader, Toolbox& toolbox, std::optional<int64_t> most_rounds)
      : reader_(reader), toolbox_(toolbox), most_rounds_(most_rounds) {}

  /// Adds the next rollout, by its number in the toolbox. `room` is for its turns and the results between them.
  void add(int64_t number, const Example& prompt, Conversation chat, int64_t room);

  bool end_turn(size_t rollout, const Completion& turn) override;
  std::vector<std::optional<NextTurn>> next_turns(std::span<const size_t> rollouts) override;

  /// Once all have ended.
  std::vector<Trajectory> take_trajectories();

 private:
  struct Rollout {
    int64_t number;
    LiveChat chat;
    Trajectory trajectory;
    int64_t room;
    /// Of the prompt.
    int64_t length;
    int64_t messages;
    int64_t rounds = 0;
  };

  static std::optional<NextTurn> go_on(Rollout& rollout, const std::vector<Toolbox::Result>& results);

  const ReplyReader& reader_;
  Toolbox& toolbox_;
  std::optional<int64_t> most_rounds_;
  std::vector<Rollout> rollouts_;
};

/// TRL's statistics of their calls, and how many ended for lack of room.
Metrics tool_metrics(Trajectories trajectories);

}  // namespace burnish
