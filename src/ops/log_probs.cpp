#include "ops/log_probs.h"

#include <algorithm>

#include "ops/autograd.h"
#include "ops/kernels/trace.h"

namespace burnish {
namespace {

/// One use of the head, in which the logits of some tokens may come from rows of their own.
class HeadProjection {
 public:
  HeadProjection(const Kernels& kernels, const Linear& head, const TokenRows& token_rows, const Tensor& hidden_ND,
                 const Tensor& dropout_keys_N)
      : whole_(kernels, head, hidden_ND, hidden_ND.scalar_type(), dropout_keys_N), runs_(token_rows.runs) {
    if (token_rows)
      own_.emplace(kernels, Linear{.weight = token_rows.weight}, hidden_ND, hidden_ND.scalar_type(), Tensor());
  }

  [[nodiscard]] Tensor forward() const {
    Tensor logits_NV = whole_.forward();
    const Tensor own_NR = own_ ? own_->forward() : Tensor();
    for (const auto& [token, row, count] : runs_) logits_NV.narrow(1, token, count).copy_(own_NR.narrow(1, row, count));
    return logits_NV;
  }

  /// Uses `grad_NV` as scratch space.
  [[nodiscard]] Tensor backward(const Tensor& grad_NV) const {
    if (!own_) return whole_.backward(grad_NV, true);
    const Tensor grad_NR = at::empty({grad_NV.size(0), runs_.back().row + runs_.back().count}, grad_NV.options());
    for (const auto& [token, row, count] : runs_) {
      grad_NR.narrow(1, row, count).copy_(grad_NV.narrow(1, token, count));
      grad_NV.narrow(1, token, count).zero_();
    }
    return whole_.backward(grad_NV, true).add_(own_->backward(grad_NR, true));
  }

 private:
  Projection whole_;
  std::optional<Projection> own_;
  const std::vector<TokenRows::Run>& runs_;
};

struct Scored {
  TokenScores scores;
  Tensor hidden_gradient_ND;
};

/// How many logits exist at once, unless that would be fewer than 64 rows of them. A GPU needs more to keep busy.
/// There, a lesson takes several tiles in fp32.
int64_t tile_logits_on(at::Device device, bool has_lesson) {
  const bool is_gpu = Trace::real(device).is_cuda();
  return int64_t{1} << (!is_gpu ? 24 : has_lesson ? 25 : 27);
}

/// As Kernels::score. The forward divergence from a teacher who is sure of the target is minus its log-prob.
TokenScores score_by_lesson(const Pass& pass, const Tensor& logits_NV, int64_t begin, const Tensor& grad_N) {
  const Tensor teacher_NV = pass.lesson->logits(begin, begin + logits_NV.size(0));
  if (pass.temperature != 1) teacher_NV.div_(pass.temperature);
  const auto [divergence_N, entropy_N] =
      pass.kernels.diverge(logits_NV, teacher_NV, pass.lesson->beta, grad_N.defined() ? -grad_N : grad_N);
  const Tensor none_N = at::zeros_like(entropy_N);
  return {-divergence_N, entropy_N, none_N, none_N, none_N};
}

/// As Kernels::score. All log-probs differ from their logits by one number, so smoothing adds a term in the logits
/// alone.
TokenScores score_smoothly(const Pass& pass, const Tensor& logits_NV, const Tensor& targets_N, const Tensor& grad_N) {
  const double share = pass.label_smoothing;
  if (share == 0) return pass.kernels.score(logits_NV, targets_N, grad_N);
  const Tensor places_N1 = targets_N.unsqueeze(1);
  const Tensor own_logits_N = logits_NV.gather(1, places_N1).squeeze(1).to(at::kFloat);
  TokenScores scores = pass.kernels.score(logits_NV, targets_N, grad_N);
  scores.log_probs_N = scores.log_probs_N + (scores.mean_logits_N - own_logits_N) * share;
  if (!grad_N.defined()) return scores;
  const Tensor moved_N1 = grad_N.unsqueeze(1) * share;
  logits_NV.add_((moved_N1 / logits_NV.size(1)).to(logits_NV.dtype()));
  logits_NV.scatter_(1, places_N1, (logits_NV.gather(1, places_N1) - moved_N1).to(logits_NV.dtype()));
  return scores;
}

/// Of the entropy H, which changes with a logit by -p (log p + H).
Tensor logit_gradient_of_entropy(const Tensor& logits_NV, const Tensor& grad_N) {
  // A logit may be minus infinity, and its term is 0.
  const Tensor log_probs_NV = logits_NV.log_softmax(1, at::kFloat).clamp_min_(-1e4);
  const Tensor probabilities_NV = log_probs_NV.exp();
  const Tensor& terms_NV = log_probs_NV.mul_(probabilities_NV);
  return terms_NV.addcmul_(probabilities_NV, terms_NV.sum(1, /*keepdim=*/true), -1).mul_(-grad_N.unsqueeze(1));
}

/// Given the gradient of the log-probs, and perhaps of the entropies, it also differentiates each tile.
Scored score_in_tiles(const Pass& pass, const Linear& head, const TokenRows& token_rows, const Tensor& hidden_ND,
                      const Tensor& grad_N, int64_t tile_logits, double soft_cap, const Tensor& entropy_grad_N = {}) {
  const Layout& layout = pass.layout;
  const int64_t count = hidden_ND.size(0);
  const auto column = [&](DType type = at::kFloat) { return at::empty({count}, hidden_ND.options().dtype(type)); };
  Scored result{{column(), column(), column(at::kLong), column(), column()},
                grad_N.defined() ? at::empty_like(hidden_ND) : Tensor()};
  const Tensor keys_N =
      layout.dropout_keys_T.defined() ? layout.dropout_keys_T.index_select(0, layout.scored_N) : Tensor();

  const Tensor tempered_grad_N = grad_N.defined() ? grad_N / pass.temperature : grad_N;
  // Every tile streams the whole head, so they are of equal size, with no small one left over.
  const int64_t most_rows = std::max<int64_t>(64, tile_logits / head.outputs());
  const int64_t tiles = (count + most_rows - 1) / most_rows;
  for (int64_t tile = 0; tile < tiles; ++tile) {
    const auto part = [&](const Tensor& x) {
      return x.defined() ? x.slice(0, count * tile / tiles, count * (tile + 1) / tiles) : x;
    };
    const HeadProjection projection(pass.kernels, head, token_rows, part(hidden_ND), part(keys_N));
    const Tensor raw_NV = projection.forward();
    // Scoring overwrites the logits, and the cap's slope needs the tanh.
    const Tensor logits_NV = soft_cap == 0 ? raw_NV : raw_NV.div_(soft_cap).tanh_() * soft_cap;
    if (pass.temperature != 1) logits_NV.div_(pass.temperature);
    const Tensor of_entropy_NV = entropy_grad_N.defined()
                                     ? logit_gradient_of_entropy(logits_NV, part(entropy_grad_N) / pass.temperature)
                                     : Tensor();
    const TokenScores scores = pass.lesson
                                   ? score_by_lesson(pass, logits_NV, count * tile / tiles, part(tempered_grad_N))
                                   : score_smoothly(pass, logits_NV, part(layout.targets_N), part(tempered_grad_N));
    for (const auto field : {&TokenScores::log_probs_N, &TokenScores::entropy_N, &TokenScores::top_tokens_N,
                             &TokenScores::mean_logits_N, &TokenScores::collisions_N}) {
      part(result.scores.*field).copy_(scores.*field);
    }
    if (!grad_N.defined()) continue;
    if (of_entropy_NV.defined()) logits_NV.add_(of_entropy_NV);
    if (soft_cap != 0) logits_NV.mul_(raw_NV.square_().neg_().add_(1));
    part(result.hidden_gradient_ND).copy_(projection.backward(logits_NV));
  }
  return result;
}

}  // namespace

Tensor logits_of(const Pass& pass, const Linear& head, const TokenRows& token_rows, const Tensor& hidden_ND,
                 double soft_cap) {
  Tensor logits_NV = HeadProjection(pass.kernels, head, token_rows, detached(hidden_ND), Tensor()).forward();
  if (soft_cap != 0) logits_NV.div_(soft_cap).tanh_().mul_(soft_cap);
  return logits_NV;
}

TokenScores score_targets(const Pass& pass, const Linear& head, const Tensor& hidden_ND, std::optional<int64_t> tile,
                          const TokenRows& token_rows, double soft_cap) {
  const bool is_trained = head.trained() || token_rows.weight.trained();
  const int64_t tile_logits = tile.value_or(tile_logits_on(hidden_ND.device(), pass.lesson.has_value()));
  const Tensor hidden = detached(hidden_ND);
  if (pass.differentiates_entropy) {
    TokenScores scores = score_in_tiles(pass, head, token_rows, hidden, {}, tile_logits, soft_cap).scores;
    const auto backward = [&pass, head, token_rows, hidden, tile_logits, soft_cap](const std::vector<Tensor>& grads) {
      // That takes two more tiles, in fp32.
      return std::vector{score_in_tiles(pass, head, token_rows, hidden, grads[0], tile_logits / 5, soft_cap, grads[1])
                             .hidden_gradient_ND};
    };
    const std::vector<Tensor> both =
        record_each({scores.log_probs_N, scores.entropy_N}, {hidden_ND}, is_trained, backward);
    scores.log_probs_N = both[0];
    scores.entropy_N = both[1];
    return scores;
  }
  // Through a frozen head, a row's gradient is a multiple of that for a unit gradient, which can be had now.
  const bool takes_unit = !pass.known_gradient_N.defined() && !is_trained && hidden_ND.requires_grad();
  const Tensor early_N =
      takes_unit ? at::ones({hidden.size(0)}, hidden.options().dtype(at::kFloat)) : pass.known_gradient_N;
  auto [scores, early_gradient_ND] = score_in_tiles(pass, head, token_rows, hidden, early_N, tile_logits, soft_cap);
  scores.log_probs_N = record(
      scores.log_probs_N, {hidden_ND}, is_trained,
      [&pass, head, token_rows, hidden, early_gradient_ND, takes_unit, tile_logits, soft_cap](const Tensor& grad_N) {
        if (takes_unit) return std::vector{(early_gradient_ND * grad_N.unsqueeze(1)).to(hidden.dtype())};
        if (early_gradient_ND.defined()) return std::vector{early_gradient_ND};
        return std::vector{
            score_in_tiles(pass, head, token_rows, hidden, grad_N, tile_logits, soft_cap).hidden_gradient_ND};
      });
  return scores;
}

}  // namespace burnish
