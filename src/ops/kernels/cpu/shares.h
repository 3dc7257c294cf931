#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace burnish::cpu {

/// Divides work among threads by how fast each has lately been. Cores differ: some are small, and some share their
/// units with another program. Equal parts would wait for the slowest, and many small ones would each pack a factor.
class Shares {
 public:
  explicit Shares(int64_t threads) : speeds_(threads, 1) {}

  [[nodiscard]] int64_t threads() const { return std::ssize(speeds_); }
  /// Where each thread's stretch of `amount` begins, and then where the last one ends.
  [[nodiscard]] std::vector<int64_t> cut(int64_t amount) const;
  /// Takes in how long each thread took over its stretch.
  void learn(std::span<const double> seconds);

 private:
  std::vector<double> speeds_;
};

/// Calls `work(from, to)` for stretches that together cover `amount`, on as many threads as get `least` of it. A thread
/// that ends early takes turns of the others' stealable loops.
void share_out(int64_t amount, int64_t least, const std::function<void(int64_t, int64_t)>& work);

}  // namespace burnish::cpu
