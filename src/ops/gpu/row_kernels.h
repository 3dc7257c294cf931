#pragma once

#include <cmath>

#include "ops/gpu/array.h"

// Kernels that a team of threads runs together on each row. They compile for the GPU and for the host alike.
//
// A team has `size()` members, of which this is `member()`. All of them must call `sum` and `max`, and get the same
// result. What any member read before such a call, another may overwrite after it. A member adds up its own elements
// as a `Sum`, which is wider where members are few.

namespace burnish::gpu {

struct NormRows {
  Array x;
  int64_t width;
  float epsilon;
  bool centred;

  struct Moments {
    float mean;
    float factor;
  };

  template <class Team>
  C10_HOST_DEVICE Moments moments_of(const Team& team, int64_t start) const {
    typename Team::Sum sum = 0;
    for (int64_t i = team.member(); centred && i < width; i += team.size()) sum += x[start + i];
    const float mean = centred ? team.sum(sum) / static_cast<float>(width) : 0;
    typename Team::Sum squares = 0;
    for (int64_t i = team.member(); i < width; i += team.size())
      squares += (x[start + i] - mean) * (x[start + i] - mean);
    return {mean, 1 / sqrtf(team.sum(squares) / static_cast<float>(width) + epsilon)};
  }
};

struct Normalize {
  NormRows rows;
  Array y;
  Array gain;
  Array bias;

  template <class Team>
  C10_HOST_DEVICE void operator()(const Team& team, int64_t row) const {
    const int64_t start = row * rows.width;
    const NormRows::Moments moments = rows.moments_of(team, start);
    for (int64_t i = team.member(); i < rows.width; i += team.size()) {
      y.set(start + i, (rows.x[start + i] - moments.mean) * moments.factor * gain[i] + (bias ? bias[i] : 0));
    }
  }
};

struct NormalizeBackward {
  NormRows rows;
  Array grad_x;
  Array grad;
  Array gain;
  /// Gets each row's mean and factor.
  float* saved_moments;

  template <class Team>
  C10_HOST_DEVICE void operator()(const Team& team, int64_t row) const {
    const int64_t start = row * rows.width;
    const NormRows::Moments moments = rows.moments_of(team, start);
    const auto unit = [&](int64_t i) { return (rows.x[start + i] - moments.mean) * moments.factor; };
    typename Team::Sum own_along = 0;
    typename Team::Sum own_shift = 0;
    for (int64_t i = team.member(); i < rows.width; i += team.size()) {
      own_along += grad[start + i] * gain[i] * unit(i);
      own_shift += grad[start + i] * gain[i];
    }
    const float along = team.sum(own_along) / static_cast<float>(rows.width);
    const float shift = rows.centred ? team.sum(own_shift) / static_cast<float>(rows.width) : 0;
    for (int64_t i = team.member(); i < rows.width; i += team.size()) {
      grad_x.set(start + i, (grad[start + i] * gain[i] - unit(i) * along - shift) * moments.factor);
    }
    if (team.member() != 0) return;
    saved_moments[2 * row] = moments.mean;
    saved_moments[2 * row + 1] = moments.factor;
  }
};

/// See Kernels::score.
struct ScoreLogits {
  Array logits;
  int64_t width;
  const int64_t* targets;
  /// Optional.
  const float* grads;
  float* log_probs;
  float* entropies;
  int64_t* top_tokens;
  float* mean_logits;
  float* collisions;

  template <class Team>
  C10_HOST_DEVICE void operator()(const Team& team, int64_t row) const {
    const int64_t start = row * width;
    const float wanted = logits[start + targets[row]];
    float own_most = -INFINITY;
    int64_t own_top = 0;
    typename Team::Sum total = 0;
    for (int64_t i = team.member(); i < width; i += team.size()) {
      const float logit = logits[start + i];
      total += logit;
      if (logit > own_most) {
        own_most = logit;
        own_top = i;
      }
    }
    const float most = team.max(own_most);
    // The first of equals. A float holds any token's id exactly.
    const float top = -team.max(-static_cast<float>(own_most == most ? own_top : width));

    typename Team::Sum own_sum = 0;
    typename Team::Sum own_weighted = 0;
    typename Team::Sum own_squares = 0;
    for (int64_t i = team.member(); i < width; i += team.size()) {
      const float lead = logits[start + i] - most;
      const float weight = expf(lead);
      own_sum += weight;
      own_weighted += weight > 0 ? weight * lead : 0;
      own_squares += weight * weight;
    }
    const float sum = team.sum(own_sum);
    const float weighted = team.sum(own_weighted);
    const float squares = team.sum(own_squares);
    const float mean = team.sum(total) / static_cast<float>(width);
    if (team.member() == 0) {
      log_probs[row] = wanted - most - logf(sum);
      entropies[row] = logf(sum) - weighted / sum;
      top_tokens[row] = static_cast<int64_t>(top);
      mean_logits[row] = mean;
      collisions[row] = logf(squares) - 2 * logf(sum);
    }
    for (int64_t i = team.member(); grads != nullptr && i < width; i += team.size()) {
      logits.set(start + i, grads[row] * ((i == targets[row] ? 1.0F : 0.0F) - expf(logits[start + i] - most) / sum));
    }
  }
};

/// Of each run of a flat tensor.
struct SumOfSquares {
  static constexpr int64_t width = 8192;

  float* sums;
  const float* x;
  int64_t count;

  template <class Team>
  C10_HOST_DEVICE void operator()(const Team& team, int64_t row) const {
    typename Team::Sum sum = 0;
    for (int64_t i = row * width + team.member(); i < (row + 1) * width && i < count; i += team.size())
      sum += x[i] * x[i];
    const float total = team.sum(sum);
    if (team.member() == 0) sums[row] = total;
  }
};

}  // namespace burnish::gpu
