#include "ops/recurrence.h"

#include <algorithm>
#include <array>
#include <bit>

#include "core/error.h"
#include "ops/kernels/trace.h"
#include "ops/transfers.h"

namespace burnish {
namespace {

Tensor indices_on(at::Device device, const std::vector<int64_t>& values) {
  return upload(at::tensor(values, at::kLong), device);
}

int64_t tokens_of(std::span<const SegmentNode> segments) {
  return segments.empty() ? 0 : segments.back().run.row + segments.back().run.length;
}

/// The power of two that holds the longest segment, up to 64, or half of that if less is then wasted on padding.
int64_t chunk_length(std::span<const SegmentNode> segments) {
  int64_t longest = 1;
  for (const SegmentNode& segment : segments) {
    require(segment.run.length > 0, "a segment of a recurrent model has tokens");
    longest = std::max(longest, segment.run.length);
  }
  const auto cost = [&](int64_t length) {
    // A chunk's state takes about as much as this many tokens.
    constexpr int64_t for_state = 16;
    int64_t chunks = 0;
    for (const SegmentNode& segment : segments) chunks += (segment.run.length + length - 1) / length;
    return chunks * (length + for_state);
  };
  const auto whole = static_cast<int64_t>(std::bit_ceil<uint64_t>(std::min<int64_t>(longest, 64)));
  return whole > 1 && cost(whole / 2) < cost(whole) ? whole / 2 : whole;
}

}  // namespace

ChunkIndex::ChunkIndex(std::span<const SegmentNode> segments, at::Device device) : length(chunk_length(segments)) {
  struct Level {
    std::vector<Run> chunks;
    std::vector<int64_t> parents;
  };
  std::vector<Level> levels;
  // The level of each segment's last chunk, and its place there.
  std::vector<std::pair<int64_t, int64_t>> ends;
  for (const auto& [run, parent] : segments) {
    auto [level, place] = parent ? ends[*parent] : std::pair<int64_t, int64_t>(-1, 0);
    for (int64_t done = 0; done < run.length; done += length) {
      if (++level == std::ssize(levels)) levels.emplace_back();
      levels[level].parents.push_back(std::exchange(place, std::ssize(levels[level].chunks)));
      levels[level].chunks.push_back({run.row + done, std::min(length, run.length - done)});
    }
    ends.emplace_back(level, place);
  }

  const int64_t total = tokens_of(segments);
  std::vector<int64_t> rows, places(total), all_parents, firsts, last;
  for (const Level& level : levels) {
    firsts.push_back(std::ssize(all_parents));
    counts.push_back(std::ssize(level.chunks));
    all_parents.insert(all_parents.end(), level.parents.begin(), level.parents.end());
    for (const Run& chunk : level.chunks) {
      for (int64_t i = 0; i < length; ++i) {
        if (i < chunk.length) places[chunk.row + i] = std::ssize(rows);
        rows.push_back(i < chunk.length ? chunk.row + i : total);
      }
    }
  }
  last.reserve(ends.size());
  for (const auto& [level, place] : ends) last.push_back(firsts[level] + place);
  tokens = indices_on(device, rows);
  places_T = indices_on(device, places);
  parents = indices_on(device, all_parents).split_with_sizes(counts);
  last_S = indices_on(device, last);
}

Recurrence::Recurrence(std::vector<SegmentNode> segments, const std::vector<int64_t>& from,
                       const std::vector<int64_t>& to, at::Device device)
    : shared_(std::make_shared<Shared>(Shared{std::move(segments), device})) {
  if (to.empty()) return;
  from_S = indices_on(device, from);
  to_S = indices_on(device, to);
}

const Tensor& Recurrence::history() const {
  if (shared_->history.defined()) return shared_->history;
  const int64_t tokens = tokens_of(segments());
  const auto count = std::ssize(segments());
  const Tensor rows = at::empty({tokens + count, convolution_reach}, at::kLong);
  auto* const table = static_cast<std::array<int64_t, convolution_reach>*>(rows.data_ptr());
  for (int64_t i = 0; i < count; ++i) {
    const auto& [run, parent] = segments()[i];
    std::array<int64_t, convolution_reach> before{};
    for (int64_t j = 0; j < convolution_reach; ++j) {
      before[j] = parent ? table[tokens + *parent][j] : to_S.defined() ? tokens + i * convolution_reach + j : -1;
    }
    for (int64_t row = run.row; row < run.row + run.length; ++row) {
      table[row] = before;
      std::shift_left(before.begin(), before.end(), 1);
      before.back() = row;
    }
    table[tokens + i] = before;
  }
  const Trace::Shared shared;
  return shared_->history = upload(rows, shared_->device);
}

const ChunkIndex& Recurrence::chunks() const {
  const Trace::Shared shared;
  if (!shared_->chunks) shared_->chunks.emplace(segments(), shared_->device);
  return *shared_->chunks;
}

}  // namespace burnish
