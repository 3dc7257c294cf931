// Kernels::draw on the host, which is also the CPU's own way.

#include <algorithm>
#include <cmath>

#include <ATen/Parallel.h>

#include "core/example.h"
#include "ops/kernels/cpu/simd.h"
#include "ops/kernels/kernels.h"

namespace burnish {
namespace {

std::span<const float> row_of(const Tensor& x_SV, int64_t row) {
  return {x_SV.const_data_ptr<float>() + row * x_SV.stride(0), static_cast<size_t>(x_SV.size(1))};
}

/// The least weight that top_k, then top_p, then min_p let pass, where the greatest is 1.
float least_kept(std::span<const float> weights, const DrawSettings& settings) {
  const auto floor = static_cast<float>(settings.min_p);
  const bool takes_top_k = settings.top_k > 0 && settings.top_k < std::ssize(weights);
  if (!takes_top_k && settings.top_p == 1) return floor;
  std::vector<float> kept(weights.begin(), weights.end());
  if (takes_top_k) {
    std::ranges::nth_element(kept, kept.begin() + settings.top_k - 1, std::greater());
    kept.resize(settings.top_k);
    if (settings.top_p == 1) return std::max(floor, kept.back());
  }
  double total = 0;
  for (const float weight : kept) total += weight;
  // All weights below this together fit in the tail, so they need no sorting.
  const double small = (1 - settings.top_p) * total / static_cast<double>(kept.size());
  std::erase_if(kept, [&](float weight) { return weight < small; });
  std::ranges::sort(kept, std::greater());
  double mass = 0;
  const auto last = std::find_if(kept.begin(), kept.end() - 1,
                                 [&](float weight) { return (mass += weight) >= settings.top_p * total; });
  return std::max(floor, *last);
}

TokenId race(std::span<const float> weights, float least, RandomKey key) {
  TokenId winner = 0;
  double best = 0;
  for (TokenId token = 0; token < std::ssize(weights); ++token) {
    if (weights[token] < least) continue;
    // A clock's time, -log(1 - u), is at least u, which rules out nearly every token without a logarithm.
    const double uniform = key.uniform(token);
    if (weights[token] <= best * uniform) continue;
    if (const double speed = weights[token] / -std::log1p(-uniform); speed > best) {
      best = speed;
      winner = token;
    }
  }
  return winner;
}

/// Makes the greatest 1, and returns their sum.
double fill_weights(std::vector<float>& weights, std::span<const float> logits, float most, double sharpness) {
  weights.resize(logits.size());
  // One running fp32 sum over a whole vocabulary would drop its long tail of small terms.
  constexpr int64_t stretch = 1024;
  double sum = 0;
  for (int64_t done = 0; done < std::ssize(logits); done += stretch) {
    const int64_t count = std::min(stretch, std::ssize(logits) - done);
    std::ranges::transform(logits.subspan(done, count), weights.begin() + done, [most](float x) { return x - most; });
    sum += simd::rows().exponentiate(weights.data() + done, count, static_cast<float>(sharpness), 0);
  }
  return sum;
}

Choice draw_one(std::span<const float> logits, std::span<const float> drawn, RandomKey key,
                const DrawSettings& settings) {
  thread_local std::vector<float> weights;
  const double sharpness = settings.sharpness();
  const float most = simd::rows().maximum(logits.data(), std::ssize(logits));
  const double sum = fill_weights(weights, logits, most, sharpness);
  if (!std::isfinite(most) || !std::isfinite(sum)) return {0, NAN};

  const bool is_plain = drawn.data() == logits.data();
  const float most_drawn = is_plain ? most : simd::rows().maximum(drawn.data(), std::ssize(drawn));
  TokenId token = 0;
  if (settings.temperature == 0) {
    token = static_cast<TokenId>(std::ranges::find(drawn, most_drawn) - drawn.begin());
  } else {
    if (!is_plain) fill_weights(weights, drawn, most_drawn, sharpness);
    token = race(weights, least_kept(weights, settings), key);
  }
  return {token, static_cast<float>((logits[token] - most) * sharpness - std::log(sum))};
}

}  // namespace

std::vector<Choice> Kernels::draw(const Tensor& logits_SV, const Tensor& adjusted_SV, std::span<const RandomKey> keys,
                                  const DrawSettings& settings) const {
  const Tensor given_SV = logits_SV.cpu().to(at::kFloat);
  const Tensor drawn_SV = adjusted_SV.defined() ? adjusted_SV.cpu() : given_SV;
  std::vector<Choice> choices(keys.size());
  at::parallel_for(0, std::ssize(keys), 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i)
      choices[i] = draw_one(row_of(given_SV, i), row_of(drawn_SV, i), keys[i], settings);
  });
  return choices;
}

}  // namespace burnish
