#pragma once

#include <memory>
#include <optional>

#include "data/replies/reply_reader.h"
#include "method/rewards/source.h"

namespace burnish {

/// What rows say that a reply should be, and the policy's replies in the same form.
class ReferenceAnswers {
 public:
  /// `any_calls` is for a reward that needs no reference.
  enum class Kind { text, calls, any_calls };

  /// Throws InputError for a split in which no row has a reference of that kind, or one has a bad one.
  ReferenceAnswers(const RewardSetup& setup, Kind kind);

  /// All that are right. Empty when the row has none.
  [[nodiscard]] std::vector<std::string> texts_of(const Json& row) const;
  /// None when the row has no answer, and empty when its answer calls nothing.
  [[nodiscard]] std::optional<std::vector<ToolCall>> calls_of(const Json& row) const;
  [[nodiscard]] Json tools_of(const Json& row) const;

  /// Without its thoughts. Of several turns, it has the calls of the first and the text of the last.
  [[nodiscard]] Message reply_of(const Trajectory& rollout) const;

 private:
  void check(const Dataset& data, Kind kind) const;

  std::string column_;
  Json job_tools_;
  Tokenizer tokenizer_;
  /// Null without a chat template.
  std::shared_ptr<const ReplyReader> reader_;
};

}  // namespace burnish
