#include "sampler/folding.h"

#include <c10/util/ScopeExit.h>

#include "ops/transfers.h"

namespace burnish {

void fold_gathered_weights(Policy& policy) {
  WeightStore& store = policy.store();
  for (const Linear& linear : policy.model().linears) {
    Matrix& gathered = store.at(linear.weight).gathered;
    if (!gathered.defined() || !linear.gains_by_folding(gathered)) continue;
    const std::vector<Weight> weights = linear.folded_weights();
    for (const Weight& weight : weights) weight.bind(store.at(weight).gathered, {});
    const auto unbind = c10::make_scope_exit([&] { std::ranges::for_each(weights, &Weight::unbind); });
    const auto fold = [&] {
      const Tensor folded = folded_matrix(policy.kernels(), linear, policy.cost().activations);
      gathered = linear.transposed ? folded.mT() : folded;
      gathered.holds_adapter = true;
    };
    if (!completes(fold)) return;
  }
}

}  // namespace burnish
