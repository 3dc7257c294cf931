#pragma once

#include "comm/group.h"
#include "ops/parallel/communicator.h"

namespace burnish {

/// Carries the exchanges inside the blocks of one walk.
///
/// A rank that has run out of memory cannot know which exchange the others come to next. But each starts with the same
/// handshake, so it answers that one with a refusal, and waits for nobody. The others then stop too.
class GroupCommunicator final : public Communicator {
 public:
  explicit GroupCommunicator(const Group& group) : Communicator(group.rank(), group.size()), group_(group) {}

  std::vector<int64_t> exchange_counts(const std::vector<int64_t>& to_each) override;
  [[nodiscard]] Wait start(const std::vector<Message>& sends, const std::vector<Message>& receives) override;

  /// Refuses the next handshake, unless one has been refused.
  void give_up();
  /// Call it once, at the walk's end. Returns whether no rank has given up, without which no result is of any use.
  [[nodiscard]] bool finish();

 private:
  void start_handshake(const std::vector<int64_t>& to_each);
  /// Returns whether the group is still open.
  bool end_handshake();

  Group group_;
  bool is_open_ = true;
  Tensor answers_;
  Wait handshake_;
};

}  // namespace burnish
