#include "engine/walk.h"

#include <algorithm>
#include <utility>

#include <c10/core/GradMode.h>

#include "ops/autograd.h"

namespace burnish {
namespace {

/// The same values with no history, so that each block has a graph of its own.
Activations as_leaves(const Activations& activations, bool need_gradients) {
  Activations leaves;
  for (const Tensor& x : activations)
    leaves.push_back(x.detach().requires_grad_(need_gradients && x.is_floating_point()));
  return leaves;
}

Activations gradients_of(const Activations& leaves) {
  Activations gradients;
  for (const Tensor& leaf : leaves) gradients.push_back(leaf.grad());
  return gradients;
}

size_t first_trained_block(const Model& model) {
  const auto trains = [](const auto& block) { return std::ranges::any_of(block->weights, &Weight::trained); };
  return std::ranges::find_if(model.blocks, trains) - model.blocks.begin();
}

}  // namespace

Activations walk_forward(const Model& model, WeightStore& store, const Pass& pass) {
  const c10::NoGradGuard no_graph;
  Activations x;
  for (const auto& block : model.blocks) {
    const Lease lease = store.lease(block->weights, Purpose::forward);
    x = block->forward(pass, x);
  }
  return x;
}

void walk_forward_backward(const Model& model, WeightStore& store, const Pass& pass, size_t recomputed,
                           const std::function<Tensor(const Activations&)>& loss) {
  struct Visit {
    Activations input;
    /// Empty when the block is to run again.
    Activations output;
  };
  const size_t first_trained = first_trained_block(model);
  const size_t last = model.blocks.size() - 1;
  std::vector<Visit> visits(last + 1);

  for (size_t i = 0; i < last; ++i) {
    const Lease lease = store.lease(model.blocks[i]->weights, Purpose::forward);
    const c10::AutoGradMode graph(i >= recomputed);
    Activations output = model.blocks[i]->forward(pass, visits[i].input);
    visits[i + 1].input = as_leaves(output, i >= first_trained);
    if (i >= recomputed) visits[i].output = std::move(output);
  }

  // The last block runs for the first time here, so that one lease serves both of its passes.
  Activations gradients;
  for (size_t i = last + 1; i-- > first_trained;) {
    const Lease lease = store.lease(model.blocks[i]->weights, Purpose::backward);
    auto [input, output] = std::move(visits[i]);
    if (output.empty()) output = model.blocks[i]->forward(pass, input);
    if (i == last) {
      output = {loss(output)};
      gradients = {at::ones_like(output[0])};
    }
    backpropagate(output, gradients);
    gradients = gradients_of(input);
  }
}

}  // namespace burnish
