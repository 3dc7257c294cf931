#include "data/examples/turns.h"

#include <algorithm>
#include <utility>

#include "data/examples/targets.h"

namespace burnish {
namespace {

struct Kept {
  int64_t prompt = 0;
  int64_t answer = 0;
};

/// A side that is shorter than half the room stays whole. If neither is, they lose in proportion.
Kept share(int64_t prompt, int64_t answer, int64_t room) {
  int64_t most = room;
  if (2 * answer >= room) {
    const double part = static_cast<double>(answer) / static_cast<double>(prompt + answer);
    most = 2 * prompt < room ? room - prompt : static_cast<int64_t>(static_cast<double>(room) * part);
  }
  answer = std::min(answer, most);
  return {std::min(prompt, room - answer), answer};
}

void keep_turns(Example& example, std::span<const TurnSpan> turns, std::span<const Kept> kept) {
  const std::vector<TokenId> all = std::exchange(example.tokens, {});
  example.is_target.clear();
  const auto append = [&](int64_t begin, int64_t length, uint8_t is_target) {
    example.tokens.insert(example.tokens.end(), all.begin() + begin, all.begin() + begin + length);
    example.is_target.resize(example.tokens.size(), is_target);
  };
  for (size_t i = 0; i < turns.size(); ++i) {
    append(turns[i].begin, kept[i].prompt, 0);
    append(turns[i].answer_begin, kept[i].answer, 1);
  }
  if (!example.is_target.empty()) example.is_target[0] = 0;
}

}  // namespace

std::vector<TurnSpan> turns_of(const Example& example) {
  const std::vector<uint8_t>& mask = example.is_target;
  const auto find = [&](int64_t from, uint8_t value) {
    return std::find(mask.begin() + from, mask.end(), value) - mask.begin();
  };
  std::vector<TurnSpan> turns;
  for (int64_t begin = 0; turns.empty() || find(begin, 1) < example.length(); begin = turns.back().end) {
    const int64_t answer = find(begin, 1);
    turns.push_back({begin, answer, find(answer, 0)});
  }
  return turns;
}

void mask_history(Example& example) {
  std::fill_n(example.is_target.begin(), turns_of(example).back().answer_begin, 0);
}

void cut_turns(Example& example, int64_t limit, bool last_first) {
  if (example.length() <= limit) return;
  const std::vector<TurnSpan> turns = turns_of(example);
  std::vector<Kept> kept(turns.size());
  for (size_t count = 0; count < turns.size() && limit > 0; ++count) {
    const size_t i = last_first ? turns.size() - 1 - count : count;
    kept[i] = share(turns[i].answer_begin - turns[i].begin, turns[i].end - turns[i].answer_begin, limit);
    limit -= kept[i].prompt + kept[i].answer;
  }
  keep_turns(example, turns, kept);
}

void cut_pair(std::span<Example> examples, int64_t limit) {
  const int64_t prompt = first_target(examples[0]);
  const int64_t longest = std::ranges::max_element(examples, {}, &Example::length)->length();
  if (longest <= limit) return;
  const Kept most = share(prompt, longest - prompt, limit);
  for (Example& example : examples) {
    const TurnSpan turn{0, prompt, example.length()};
    const Kept kept{most.prompt, std::min(most.answer, example.length() - prompt)};
    keep_turns(example, {&turn, 1}, {&kept, 1});
  }
}

}  // namespace burnish
