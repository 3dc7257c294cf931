#include "ops/token_tiles.h"

#include <algorithm>

#include <c10/core/GradMode.h>

#include "ops/autograd.h"
#include "ops/kernels/trace.h"

namespace burnish {
namespace {

/// Gives the rows of each of some tensors that fall to one tile.
using TileRows = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

void for_each_tile(const Pass& pass, int64_t tokens, const std::function<void(const Pass&, const TileRows&)>& run) {
  const auto run_on = [&](int64_t first, int64_t length) {
    const TileRows rows_of = [=](std::vector<Tensor> all) {
      for (Tensor& x : all) x = x.defined() ? x.narrow(0, first, length) : x;
      return all;
    };
    run(pass.for_rows(rows_of({pass.layout.dropout_keys_T})[0]), rows_of);
  };
  const auto [most, count] = pass.tiles;
  if (Trace* const trace = Trace::current()) {
    const int64_t length = std::min(most, tokens);
    return trace->repeat(static_cast<double>(tokens) / static_cast<double>(length), [&] { run_on(0, length); });
  }
  for (int64_t left = count - 1, first = 0; left >= 0; --left) {
    const int64_t length = left == 0 ? tokens - first : std::min(most, tokens - first - left);
    run_on(std::exchange(first, first + length), length);
  }
}

/// An undefined one stands for zeros.
void copy_each(const std::vector<Tensor>& targets, const std::vector<Tensor>& sources) {
  for (size_t i = 0; i < targets.size(); ++i) {
    if (targets[i].defined()) sources[i].defined() ? targets[i].copy_(sources[i]) : targets[i].zero_();
  }
}

std::vector<Tensor> only_defined(std::vector<Tensor> all) {
  std::erase_if(all, [](const Tensor& x) { return !x.defined(); });
  return all;
}

/// Puts `some` in the places of those that are defined.
std::vector<Tensor> in_places_of(std::vector<Tensor> all, const std::vector<Tensor>& some) {
  for (auto next = some.begin(); Tensor& x : all) x = x.defined() ? *next++ : x;
  return all;
}

std::vector<Tensor> differentiate_tiles(const Pass& pass, const std::vector<Tensor>& inputs,
                                        const std::vector<bool>& is_wanted, const std::vector<Tensor>& grads,
                                        const TokenWise& function) {
  std::vector<Tensor> gradients(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (is_wanted[i]) gradients[i] = at::empty_like(inputs[i]);
  }
  for_each_tile(pass, inputs[0].size(0), [&](const Pass& tile, const TileRows& rows_of) {
    std::vector<Tensor> leaves = rows_of(inputs);
    for (size_t i = 0; i < leaves.size(); ++i) {
      if (is_wanted[i]) leaves[i] = leaves[i].detach().requires_grad_();
    }
    {
      const c10::AutoGradMode graph(true);
      backpropagate(function(tile, leaves), rows_of(grads));
    }
    for (Tensor& leaf : leaves) leaf = leaf.defined() ? leaf.grad() : leaf;
    copy_each(rows_of(gradients), leaves);
  });
  return gradients;
}

}  // namespace

std::vector<Tensor> in_token_tiles(const Pass& pass, std::vector<Tensor> inputs, size_t results,
                                   const TokenWise& function) {
  const bool records = c10::GradMode::is_enabled();
  if (pass.tiles.count == 1 || (records && !pass.recomputes)) return function(pass, std::move(inputs));

  std::vector<Tensor> outputs(inputs.begin(), inputs.begin() + static_cast<ptrdiff_t>(results));
  for (Tensor& x : outputs) {
    if (x.defined()) x = records ? at::empty({}, x.options()).expand_as(x) : at::empty_like(x);
  }
  if (!records) {
    for_each_tile(pass, inputs[0].size(0), [&](const Pass& tile, const TileRows& rows_of) {
      copy_each(rows_of(outputs), function(tile, rows_of(inputs)));
    });
    return outputs;
  }

  std::vector<Tensor> values;
  std::vector<bool> is_wanted;
  for (const Tensor& x : inputs) {
    is_wanted.push_back(x.defined() && x.requires_grad());
    values.push_back(x.defined() ? detached(x) : x);
  }
  const auto backward = [&pass, function, outputs, values, is_wanted](const std::vector<Tensor>& grads) {
    const std::vector<Tensor> all =
        differentiate_tiles(pass, values, is_wanted, in_places_of(outputs, grads), function);
    std::vector<Tensor> gradients;
    for (size_t i = 0; i < all.size(); ++i) {
      if (values[i].defined()) gradients.push_back(all[i]);
    }
    return gradients;
  };
  return in_places_of(outputs, record_each(only_defined(outputs), only_defined(std::move(inputs)), true, backward));
}

}  // namespace burnish
