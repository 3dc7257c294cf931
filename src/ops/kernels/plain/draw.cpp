// Kernels::draw on the host, which is also the CPU's own way.

#include <algorithm>
#include <cmath>

#include <ATen/Parallel.h>

#include "core/example.h"
#include "ops/kernels/kernels.h"

namespace burnish {
namespace {

std::span<float> elements(const Tensor& x_V) { return {x_V.data_ptr<float>(), static_cast<size_t>(x_V.numel())}; }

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

Choice draw_one(const Tensor& logits_V, const Tensor& drawn_V, RandomKey key, const DrawSettings& settings) {
  const double sharpness = settings.sharpness();
  const auto weights_of = [&](const Tensor& x_V, float most) { return (x_V - most).mul_(sharpness).exp_(); };
  const auto most = logits_V.max().item<float>();
  if (!std::isfinite(most)) return {0, NAN};
  const Tensor weights_V = weights_of(logits_V, most);

  const bool is_plain = drawn_V.is_same(logits_V);
  const float most_drawn = is_plain ? most : drawn_V.max().item<float>();
  TokenId token = 0;
  if (settings.temperature == 0) {
    token = static_cast<TokenId>(std::ranges::find(elements(drawn_V), most_drawn) - elements(drawn_V).begin());
  } else {
    const Tensor drawn_weights_V = is_plain ? weights_V : weights_of(drawn_V, most_drawn);
    token = race(elements(drawn_weights_V), least_kept(elements(drawn_weights_V), settings), key);
  }
  return {token, static_cast<float>((elements(logits_V)[token] - most) * sharpness -
                                    std::log(weights_V.sum().item<double>()))};
}

}  // namespace

std::vector<Choice> Kernels::draw(const Tensor& logits_SV, const Tensor& adjusted_SV, std::span<const RandomKey> keys,
                                  const DrawSettings& settings) const {
  const Tensor given_SV = logits_SV.cpu().to(at::kFloat);
  const Tensor drawn_SV = adjusted_SV.defined() ? adjusted_SV.cpu() : Tensor();
  std::vector<Choice> choices(keys.size());
  at::parallel_for(0, std::ssize(keys), 1, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const Tensor logits_V = given_SV[i];
      choices[i] = draw_one(logits_V, drawn_SV.defined() ? drawn_SV[i] : logits_V, keys[i], settings);
    }
  });
  return choices;
}

}  // namespace burnish
