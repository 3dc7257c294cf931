#pragma once

#include <span>
#include <vector>

#include "core/example.h"
#include "ops/scores.h"

namespace burnish {

using Examples = std::span<const Example* const>;

std::vector<const Example*> pointers_to(const std::vector<Example>& examples);

/// Where the head reads an example: before each of its targets, or at its last token.
enum class Scored { targets, last_token };

/// Tokens from an example's last target on predict nothing, so only a loss on the routers needs them to run.
enum class Extent { to_last_target, whole };

/// The examples of a step, and how to run them.
struct Batch {
  Examples examples;
  /// This many in turn are a group, as a pair is. They run together, and their common start only once.
  size_t group_size = 1;
  Scored scored = Scored::targets;
  /// Divides the logits, so that rollouts are scored as they were sampled.
  double temperature = 1;
  /// For groups of different sizes, in place of `group_size`: where each ends.
  std::vector<size_t> group_ends;
  /// For rollouts: the engine sets those ends, so that each prompt runs as few times as the layout allows.
  bool by_prompt = false;
  /// See Pass.
  double label_smoothing = 0;

  // The engine sets the rest, by its model.

  /// See DecoderConfig.
  std::optional<int64_t> short_context;
  Extent extent = Extent::to_last_target;
  /// Whether it runs with dropout.
  bool drops = false;

  /// Makes a group of the branches of each chat.
  [[nodiscard]] Batch with_chats_grouped() const;

  [[nodiscard]] size_t groups() const { return group_ends.empty() ? examples.size() / group_size : group_ends.size(); }
  /// The index of a group's first example, or the end of the last group.
  [[nodiscard]] size_t start_of(size_t group) const {
    return group_ends.empty() || group == 0 ? group * group_size : group_ends[group - 1];
  }
  [[nodiscard]] Examples group(size_t index) const {
    return examples.subspan(start_of(index), start_of(index + 1) - start_of(index));
  }
  /// See Segment.
  [[nodiscard]] std::optional<bool> is_long(const Example& example) const {
    return short_context ? std::optional(example.length() > *short_context) : std::nullopt;
  }
  [[nodiscard]] int64_t scored_in(const Example& example) const {
    return scored == Scored::targets ? example.target_count() : 1;
  }
  [[nodiscard]] StepCounts counts() const;

  /// One field of every example, for an objective.
  [[nodiscard]] Tensor column_S(double Example::* field) const;
  [[nodiscard]] Tensor column_S(bool Example::* field) const;
};

}  // namespace burnish
