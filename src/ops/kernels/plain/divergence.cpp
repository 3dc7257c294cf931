// Kernels::diverge in ATen's ops, which is also a GPU's way.

#include <cmath>

#include "ops/kernels/kernels.h"

namespace burnish {

Divergences Kernels::diverge(const Tensor& logits_NV, const Tensor& teacher_NV, double beta,
                             const Tensor& grad_N) const {
  const Tensor own_NV = logits_NV.to(at::kFloat).log_softmax(1);
  const Tensor taught_NV = teacher_NV.to(at::kFloat).log_softmax(1);
  const Tensor shares_NV = own_NV.exp();
  const Tensor entropy_N = -(shares_NV * own_NV).sum(1);
  const auto leave_gradient = [&](const Tensor& slopes_NV) { logits_NV.copy_(slopes_NV.mul_(grad_N.unsqueeze(1))); };
  if (beta == 0) {
    own_NV.neg_().add_(taught_NV).mul_(taught_NV.exp_());
    if (grad_N.defined()) leave_gradient(shares_NV.sub_(taught_NV));
    return {own_NV.sum(1), entropy_N};
  }
  // The reverse divergence is the student's part of the mixed one, with the teacher for the mixture.
  const Tensor mixed_NV = beta == 1 ? taught_NV : at::logaddexp(own_NV + std::log1p(-beta), taught_NV + std::log(beta));
  const Tensor terms_NV = own_NV.sub_(mixed_NV).mul_(shares_NV);
  const Tensor own_N = terms_NV.sum(1);
  const double weight = beta == 1 ? 1 : 1 - beta;
  if (grad_N.defined()) leave_gradient(terms_NV.sub_(shares_NV.mul_(own_N.unsqueeze(1))).mul_(weight));
  if (beta == 1) return {own_N, entropy_N};
  mixed_NV.neg_().add_(taught_NV).mul_(taught_NV.exp_());
  return {weight * own_N + beta * mixed_NV.sum(1), entropy_N};
}

}  // namespace burnish
