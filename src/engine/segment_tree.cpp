#include "engine/segment_tree.h"

#include <algorithm>
#include <map>
#include <set>

namespace burnish {

/// The tokens of a group that have to run. Its last example is the trunk, from which the others fork.
struct SegmentTree::Group {
  Group(const Batch& batch, size_t index) : examples(batch.group(index)), is_long(batch.is_long(*examples.back())) {
    for (const Example* example : examples) {
      const auto last = std::find(example->is_target.rbegin(), example->is_target.rend(), 1);
      const bool is_whole = batch.extent == Extent::whole || batch.scored == Scored::last_token;
      const int64_t length = is_whole ? example->length() : std::max<int64_t>(0, example->is_target.rend() - last - 1);
      tokens.push_back(std::span(example->tokens).first(length));
    }
    shared.resize(tokens.size());
    const std::span<const TokenId> trunk = tokens.back();
    // Each keeps a token of its own, so that it stays a sequence of its own to the routers' loss.
    int64_t common_to_all = std::max<int64_t>(0, std::ssize(trunk) - 1);
    for (size_t i = 0; i + 1 < tokens.size(); ++i) {
      // Under LongRoPE, the same tokens have other keys in a long sequence than in a short one.
      const int64_t common = batch.is_long(*examples[i]) == is_long ? common_length(tokens[i], trunk) : 0;
      shared[i] = std::max<int64_t>(0, std::min({common, std::ssize(tokens[i]) - 1, std::ssize(trunk) - 1}));
      common_to_all = std::min(common_to_all, shared[i]);
    }
    // Rollouts fork before their prompt's last token, even alone, so that how a group is split changes no score.
    const bool forks_at_prompt = batch.by_prompt && !examples.back()->branches_off;
    if (forks_at_prompt) {
      const std::vector<uint8_t>& is_target = examples.back()->is_target;
      common_to_all = std::clamp<int64_t>(std::ranges::find(is_target, 1) - is_target.begin() - 1, 0, common_to_all);
    }
    if (tokens.size() > 1 || forks_at_prompt) {
      // Answers to one prompt share little else, and all fork at one place. The branches of a chat fork turn by turn.
      if (!examples.back()->branches_off) std::ranges::fill(shared, common_to_all);
      shared.back() = std::ranges::max(shared);
    }
    // A text's reward must not depend on its neighbours, and where a sequence is cut changes its rounding.
    const bool is_judged_alone = batch.scored == Scored::last_token && examples.size() == 1;
    if (!batch.drops && !is_judged_alone && examples[0]->side_input.empty()) start = trunk.first(common_to_all);
  }

  static int64_t common_length(std::span<const TokenId> one, std::span<const TokenId> other) {
    return std::ranges::mismatch(one, other).in1 - one.begin();
  }

  [[nodiscard]] int64_t common_with(const Group& other) const {
    return is_long == other.is_long ? common_length(start, other.start) : 0;
  }

  /// The fewest tokens that are worth a segment shared with other groups. A GPU copies all the keys of a sequence that
  /// has several segments, so a long sequence needs a longer stretch.
  [[nodiscard]] int64_t least_shared() const { return std::max<int64_t>(16, std::ssize(tokens.back()) / 32); }

  Examples examples;
  std::optional<bool> is_long;
  std::vector<std::span<const TokenId>> tokens;
  /// How many of each one's first tokens run only once within the group.
  std::vector<int64_t> shared;
  /// What it could share with other groups, and the last of the segments that it does share.
  std::span<const TokenId> start;
  std::optional<size_t> parent;
};

SegmentTree::SegmentTree(const Batch& batch, std::span<const size_t> groups, std::optional<RandomKey> dropout_key)
    : batch_(batch) {
  std::vector<Group> all;
  all.reserve(groups.size());
  std::vector<Group*> sorted;
  for (const size_t index : groups) sorted.push_back(&all.emplace_back(batch, index));
  std::ranges::stable_sort(sorted, [](const Group* one, const Group* other) {
    if (one->is_long != other->is_long) return one->is_long < other->is_long;
    return std::ranges::lexicographical_compare(one->start, other->start);
  });
  share_starts(sorted, std::nullopt);
  const std::optional<RandomKey> key = batch.drops ? dropout_key : std::nullopt;
  for (size_t i = 0; i < all.size(); ++i) add(all[i], key ? key->with(groups[i]) : key);
}

void SegmentTree::share_starts(std::span<Group*> sorted, std::optional<size_t> parent) {
  const int64_t from = end_of(parent);
  while (!sorted.empty()) {
    Group& first = *sorted[0];
    size_t count = 1;
    int64_t end = 0;
    // In this order, each has no more in common with the first than the one before it has.
    for (; count < sorted.size(); ++count) {
      const int64_t common = sorted[count]->common_with(first);
      if (common - from < sorted[count]->least_shared()) break;
      end = common;
    }
    if (count == 1) {
      first.parent = parent;
    } else {
      share_starts(
          sorted.first(count),
          append({.tokens = first.start.subspan(from, end - from), .parent = parent, .is_long = first.is_long}));
    }
    sorted = sorted.subspan(count);
  }
}

void SegmentTree::add(const Group& group, std::optional<RandomKey> key) {
  std::optional<size_t> side_input;
  if (const SideInput& given = group.examples[0]->side_input; !given.empty()) {
    side_input = side_inputs_.size();
    side_inputs_.push_back({.tokens = given.tokens, .dropout_key = key ? key->with("source") : key});
  }
  // The segments along the trunk, by where each ends.
  const int64_t given = end_of(group.parent);
  std::map<int64_t, std::optional<size_t>> trunk = {{given, group.parent}};
  for (const int64_t end : std::set(group.shared.begin(), group.shared.end())) {
    const auto [begin, parent] = *trunk.rbegin();
    if (end > begin)
      trunk[end] = append({group.tokens.back().subspan(begin, end - begin), parent, key, group.is_long, side_input});
  }
  const size_t size = group.tokens.size();
  for (size_t i = 0; i < size; ++i) {
    if (group.tokens[i].empty()) continue;
    const int64_t fork = std::max(given, group.shared[i]);
    const Segment own{group.tokens[i].subspan(fork), trunk.at(fork), key && size > 1 ? key->with(i) : key,
                      batch_.is_long(*group.examples[i]), side_input};
    leaves_.emplace_back(group.examples[i], append(own));
  }
}

size_t SegmentTree::append(const Segment& segment) {
  ends_.push_back(end_of(segment.parent) + std::ssize(segment.tokens));
  segments_.push_back(segment);
  return segments_.size() - 1;
}

BatchShape SegmentTree::shape() const {
  BatchShape shape;
  for (size_t i = 0; i < segments_.size(); ++i) {
    const auto begin = static_cast<double>(end_of(segments_[i].parent));
    const auto end = static_cast<double>(ends_[i]);
    shape += {.tokens = end - begin,
              .pairs = (end * end - begin * begin) / 2,
              .keys = end,
              .longest = end,
              .scores = (end - begin) * end};
  }
  for (const Segment& side_input : side_inputs_) {
    const auto rows = static_cast<double>(side_input.tokens.size());
    shape += {.side = rows, .longest = rows};
  }
  for (const auto& [example, leaf] : leaves_) shape.scored += static_cast<double>(batch_.scored_in(*example));
  return shape;
}

LayoutBuilder SegmentTree::builder() const {
  LayoutBuilder builder;
  for (const Segment& side_input : side_inputs_) builder.side().add(side_input);
  for (const Segment& segment : segments_) builder.add(segment);
  for (const auto& [example, leaf] : leaves_) {
    if (batch_.scored == Scored::last_token) {
      builder.score(leaf, example->length() - 1, example->tokens.back());
      continue;
    }
    for (int64_t i = 1; i < example->length(); ++i) {
      if (example->is_target[i] != 0) builder.score(leaf, i - 1, example->tokens[i]);
    }
  }
  return builder;
}

int64_t SegmentTree::shared_by_all(const Batch& batch, std::span<const size_t> groups) {
  if (groups.size() < 2) return 0;
  const Group first(batch, groups[0]);
  int64_t shared = std::ssize(first.start);
  int64_t least = 0;
  for (const size_t index : groups) {
    const Group group(batch, index);
    shared = std::min(shared, group.common_with(first));
    least = std::max(least, group.least_shared());
  }
  return shared >= least ? shared : 0;
}

}  // namespace burnish
