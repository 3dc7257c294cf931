#include "ops/kernels/cpu/shares.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>

#include <ATen/Parallel.h>

#include "ops/kernels/cpu/work_stealing.h"

namespace burnish::cpu {

std::vector<int64_t> Shares::cut(int64_t amount) const {
  const double total = std::reduce(speeds_.begin(), speeds_.end());
  std::vector<int64_t> marks = {0};
  double before = 0;
  for (const double speed : speeds_)
    marks.push_back(std::llround(static_cast<double>(amount) * (before += speed) / total));
  marks.back() = amount;
  return marks;
}

void Shares::learn(std::span<const double> seconds) {
  const double mean = std::reduce(seconds.begin(), seconds.end()) / static_cast<double>(threads());
  // Short work says little: its stretches are coarse, and one interrupt outweighs them.
  constexpr double telling_seconds = 4e-3;
  const double trust = 0.5 * std::min(1.0, mean / telling_seconds);
  const double least = std::ranges::min(seconds);
  for (int64_t i = 0; i < threads(); ++i) {
    if (seconds[i] > least) speeds_[i] *= std::pow(std::max(least / seconds[i], 0.5), trust);
  }
  // No thread gets so little that it could not show that it is fast again.
  const double fastest = std::ranges::max(speeds_);
  for (double& speed : speeds_) speed = std::max(speed / fastest, 0.25);
}

void share_out(int64_t amount, int64_t least, const std::function<void(int64_t, int64_t)>& work) {
  const int64_t threads = at::get_num_threads();
  if (threads == 1 || at::in_parallel_region() || amount < least * threads)
    return at::parallel_for(0, amount, least, work);

  thread_local Shares shares(threads);
  if (shares.threads() != threads) shares = Shares(threads);
  const std::vector<int64_t> marks = shares.cut(amount);
  std::vector<double> seconds(threads);
  WorkStealing stealing(threads);
  at::parallel_for(0, threads, 1, [&](int64_t first, int64_t end) {
    for (int64_t i = first; i < end; ++i) {
      const auto start = std::chrono::steady_clock::now();
      stealing.run(i, [&] { work(marks[i], marks[i + 1]); });
      seconds[i] = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
    stealing.steal(end - 1);
  });
  shares.learn(seconds);
}

}  // namespace burnish::cpu
