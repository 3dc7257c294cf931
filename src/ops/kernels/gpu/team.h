#pragma once

#include "ops/kernels/gpu/pack.h"

// A row kernel is run on each row by a team of threads. Such kernels compile for the GPU and for the host alike.
//
// A team has `size()` members, of which this is `member()`. All of them must call `sum` and `max`, and get the same
// result. What any member read before such a call, another may overwrite after it. A member adds up its own elements
// as a `Sum`, which is wider where members are few.

namespace burnish::gpu {

/// What a row kernel declares as its `rows`, so that it is compiled only for the teams that it needs.
enum class Rows {
  /// Held in registers. It has at most `most_held_packs`, and each member `Team::held`, times the kernel's `depth`.
  held,
  any_width,
  /// Of thousands of elements.
  wide
};

constexpr int most_held_packs = 32;

/// A team of one, which is how the host runs a row.
struct Solo {
  using Sum = double;
  static constexpr int held = most_held_packs;

  [[nodiscard]] C10_HOST_DEVICE static int member() { return 0; }
  [[nodiscard]] C10_HOST_DEVICE static int size() { return 1; }
  [[nodiscard]] C10_HOST_DEVICE static float sum(double x) { return static_cast<float>(x); }
  [[nodiscard]] C10_HOST_DEVICE static float max(float x) { return x; }
};

/// How many loads a thread starts before it waits for the first. With one, memory would idle half of the time.
constexpr int loads_in_flight = 4;

/// Calls `use(i, fetch(i))` for each i below `count` that falls to this member.
template <class Team, class Fetch, class Use>
C10_HOST_DEVICE void for_share(const Team& team, int count, const Fetch& fetch, const Use& use) {
  for (int first = team.member(); first < count; first += loads_in_flight * team.size()) {
    decltype(fetch(0)) fetched[loads_in_flight];
    BURNISH_UNROLL
    for (int turn = 0; turn < loads_in_flight; ++turn) {
      if (const int i = first + turn * team.size(); i < count) fetched[turn] = fetch(i);
    }
    BURNISH_UNROLL
    for (int turn = 0; turn < loads_in_flight; ++turn) {
      if (const int i = first + turn * team.size(); i < count) use(i, fetched[turn]);
    }
  }
}

/// Calls `use(index, value)` for this member's elements of a row of packs.
template <class P, class Team, class Use>
C10_HOST_DEVICE void for_elements(const Team& team, const P* row, int packs, const Use& use) {
  for_share(
      team, packs, [&](int i) { return row[i]; },
      [&](int i, const P& pack) { P::each([&](int j) { use(i * P::size + j, pack[j]); }); });
}

/// The least `index` among the members whose `value` is the team's greatest. A float holds any token's id exactly.
template <class Team>
C10_HOST_DEVICE int first_of_greatest(const Team& team, float value, int index) {
  const float greatest = team.max(value);
  return static_cast<int>(-team.max(value == greatest ? -static_cast<float>(index) : -0x1p30F));
}

}  // namespace burnish::gpu
