#pragma once

#include <algorithm>
#include <atomic>

#include <ATen/Parallel.h>

#include "core/error.h"
#include "ops/kernels/cpu/simd.h"
#include "ops/kernels/dropout_hash.h"
#include "ops/kernels/trace.h"
#include "ops/tensor.h"

namespace burnish::cpu {

/// The elements of a contiguous fp32 tensor; null for an undefined one.
inline float* floats(const Tensor& x) {
  if (!x.defined()) return nullptr;
  require((x.is_cpu() || x.is_meta()) && x.is_contiguous(), "CPU kernels get contiguous host tensors");
  return x.data_ptr<float>();
}

inline int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

/// Calls `work(i)` for every i below `count`. Each thread takes the next task when it is free, so tasks may differ in
/// cost. They must not write to the same memory.
template <class Work>
void run_tasks(int64_t count, const Work& work) {
  if (Trace::current() != nullptr) return;
  std::atomic<int64_t> next = 0;
  at::parallel_for(0, std::min<int64_t>(count, at::get_num_threads()), 1, [&](int64_t, int64_t) {
    for (int64_t i = next++; i < count; i = next++) work(i);
  });
}

inline simd::RowDropout row_dropout(Dropout dropout, int64_t token_key, int64_t head = 0) {
  return {.key = dropout_hash::row_key(token_key, dropout.site, head),
          .threshold = dropout_hash::threshold(dropout.rate),
          .factor = static_cast<float>(1 / (1 - dropout.rate))};
}

}  // namespace burnish::cpu
