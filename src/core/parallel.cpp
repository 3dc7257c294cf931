#include "core/parallel.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <exception>
#include <limits>
#include <mutex>
#include <thread>
#include <vector>

#include "core/os/cpus.h"

namespace burnish {
namespace {

std::atomic<int> core_limit = std::numeric_limits<int>::max();

}  // namespace

void limit_cores(int most) { core_limit = std::max(most, 1); }

int usable_cores() {
  int64_t cores = std::clamp<int64_t>(std::ssize(allowed_cores()), 1, core_limit);
  if (const std::optional<int> quota = core_quota()) cores = std::min<int64_t>(cores, *quota);
  if (const char* text = std::getenv("OMP_NUM_THREADS")) {
    if (const int64_t wanted = std::strtoll(text, nullptr, 10); wanted > 0) cores = std::min(cores, wanted);
  }
  return static_cast<int>(cores);
}

void parallel_for_each(int64_t count, const std::function<void(int64_t)>& work) {
  std::atomic<int64_t> next = 0;
  std::atomic<int64_t> first_failed = count;
  std::exception_ptr failure;
  std::mutex mutex;

  const auto drain = [&] {
    for (int64_t i = next++; i < first_failed; i = next++) {
      try {
        work(i);
      } catch (...) {
        const std::scoped_lock lock(mutex);
        if (i < first_failed) {
          first_failed = i;
          failure = std::current_exception();
        }
      }
    }
  };

  {
    std::vector<std::jthread> helpers;
    for (int64_t left = std::min<int64_t>(usable_cores(), count); left > 1; --left) helpers.emplace_back(drain);
    drain();
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace burnish
