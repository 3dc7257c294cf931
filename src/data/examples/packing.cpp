#include "data/examples/packing.h"

#include <algorithm>
#include <map>
#include <utility>

#include "core/error.h"
#include "data/examples/targets.h"

namespace burnish {
namespace {

/// TRL and LLaMA-Factory pack each run of this many examples by itself.
constexpr int64_t examples_per_run = 1000;

void pack_best_fit(std::vector<Example> examples, int64_t capacity, std::vector<Row>& rows) {
  std::ranges::stable_sort(examples, std::greater{}, &Example::length);
  // Among rows with equal room, a multimap yields the one that has waited longest.
  std::multimap<int64_t, size_t> row_by_room;
  for (Example& example : examples) {
    require(example.length() <= capacity, "examples are truncated before packing");
    auto fit = row_by_room.lower_bound(example.length());
    if (fit == row_by_room.end()) {
      fit = row_by_room.emplace(capacity, rows.size());
      rows.emplace_back();
    }
    const auto [room, row] = *fit;
    row_by_room.erase(fit);
    row_by_room.emplace(room - example.length(), row);
    rows[row].push_back(std::move(example));
  }
}

std::vector<Example> split_overlong(const std::vector<Example>& examples, int64_t capacity) {
  std::vector<Example> pieces;
  for (const Example& example : examples) {
    for (int64_t at = 0; at < example.length(); at += capacity) pieces.push_back(piece_of(example, at, capacity));
  }
  return pieces;
}

void pack_wrapped(const std::vector<Example>& examples, int64_t capacity, std::vector<Row>& rows) {
  int64_t room = 0;
  for (const Example& example : examples) {
    for (int64_t at = 0; at < example.length();) {
      if (room == 0) {
        rows.emplace_back();
        room = capacity;
      }
      const int64_t taken = rows.back().emplace_back(piece_of(example, at, room)).length();
      at += taken;
      room -= taken;
    }
  }
}

void pack_first_fit(std::vector<Example> examples, int64_t capacity, std::vector<Row>& rows) {
  std::multimap<int64_t, Example> by_length;
  for (Example& example : examples) {
    require(example.length() <= capacity, "examples are truncated before packing");
    const int64_t length = example.length();
    by_length.emplace(length, std::move(example));
  }
  while (!by_length.empty()) {
    Row& row = rows.emplace_back();
    for (int64_t room = capacity; by_length.upper_bound(room) != by_length.begin(); room -= row.back().length())
      row.push_back(std::move(by_length.extract(std::prev(by_length.upper_bound(room))).mapped()));
  }
}

void join(const std::vector<Example>& examples, int64_t capacity, std::span<const TokenId> opening,
          std::vector<Row>& rows) {
  Example row;
  for (const Example& example : examples) {
    for (int64_t at = prompt_length_in(example.tokens, opening); at < example.length(); ++at) {
      if (row.tokens.empty()) row.line = example.line;
      // A text's first token is no target only for want of one before it.
      row.is_target.push_back(row.tokens.empty() ? 0 : example.is_target[at == 0 && example.length() > 1 ? 1 : at]);
      row.tokens.push_back(example.tokens[at]);
      if (row.length() == capacity) rows.push_back({std::exchange(row, {})});
    }
  }
}

}  // namespace

Rows pack(const Rows& examples, int64_t capacity, PackingStrategy strategy, std::span<const TokenId> opening) {
  RowWriter out = examples.writer();
  for (int64_t next = 0; next < examples.size();) {
    std::vector<Example> run;
    for (const int64_t end = std::min(next + examples_per_run, examples.size()); next < end; ++next)
      std::ranges::move(examples[next], std::back_inserter(run));
    // A chat's branches may land in different rows.
    for (Example& example : run) example.branches_off = false;
    std::vector<Row> rows;
    switch (strategy) {
      case PackingStrategy::bfd:
        pack_best_fit(std::move(run), capacity, rows);
        break;
      case PackingStrategy::bfd_split:
        pack_best_fit(split_overlong(run, capacity), capacity, rows);
        break;
      case PackingStrategy::wrapped:
        pack_wrapped(run, capacity, rows);
        break;
      case PackingStrategy::ffd:
        pack_first_fit(std::move(run), capacity, rows);
        break;
      case PackingStrategy::joined:
        join(run, capacity, opening, rows);
        break;
    }
    for (Row& row : rows) {
      std::erase_if(row, [](const Example& example) { return example.target_count() == 0; });
      if (!row.empty()) out.add(row);
    }
  }
  return std::move(out).finish();
}

Example piece_of(const Example& example, int64_t begin, int64_t length) {
  const int64_t end = begin + std::min(length, example.length() - begin);
  Example piece{.tokens = {example.tokens.begin() + begin, example.tokens.begin() + end},
                .is_target = {example.is_target.begin() + begin, example.is_target.begin() + end},
                .line = example.line};
  if (begin < end) piece.is_target[0] = 0;
  return piece;
}

}  // namespace burnish
