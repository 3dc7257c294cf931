#include "ops/experts/experts.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include <c10/core/GradMode.h>

#include "ops/autograd.h"
#include "ops/experts/stacked_experts.h"
#include "ops/kernels/gated_units.h"
#include "ops/kernels/trace.h"
#include "ops/parallel/expert_dispatch.h"

namespace burnish {
namespace {

/// For each expert, the places in the flattened `chosen_TC` that name it, in ascending order.
std::vector<Tensor> sort_by_expert(const Tensor& chosen_TC, int64_t experts) {
  if (Trace* const trace = Trace::current()) {
    // No choice is known, so all experts are taken to have the same load.
    trace->work.waits = true;
    return chosen_TC.flatten().clone().tensor_split(experts);
  }
  // The host needs the counts to shape the products, so it may as well do the sorting.
  const Tensor on_host = chosen_TC.cpu().contiguous();
  const std::span choices(on_host.const_data_ptr<int64_t>(), on_host.numel());
  std::vector<int64_t> counts(experts);
  for (const int64_t expert : choices) ++counts.at(expert);

  std::vector<int64_t> next(experts);
  std::exclusive_scan(counts.begin(), counts.end(), next.begin(), int64_t{0});
  std::vector<int64_t> places(choices.size());
  for (int64_t place = 0; place < std::ssize(choices); ++place) places[next[choices[place]]++] = place;
  return at::tensor(places, at::kLong).to(chosen_TC.device()).split_with_sizes(counts);
}

/// The tokens that chose one expert.
struct Group {
  Expert expert;
  Tensor places_M;
  /// No token is here twice, so adding at these rows is deterministic on any device.
  Tensor tokens_M;
  Tensor shares_M1;
};

/// A tensor for each group of a bundle.
using Each = std::vector<Tensor>;

/// Experts whose products run together, with what the backward pass needs of their forward pass.
class Bundle {
 public:
  Bundle(const Kernels& kernels, const ExpertGating& gating, std::span<const Group> some)
      : groups(some.begin(), some.end()), kernels_(kernels), gating_(gating) {}

  /// Each expert's output, times its shares.
  /// The input is a factor of activations of `dtype`.
  Each forward(const Tensor& x_TD, DType dtype, const Tensor& keys_T, bool keeps_graph) {
    Each keys_M(groups.size());
    for (size_t i = 0; i < groups.size(); ++i) {
      const Tensor x_MD = x_TD.index_select(0, groups[i].tokens_M);
      if (keys_T.defined()) keys_M[i] = keys_T.index_select(0, groups[i].tokens_M);
      kept_.gate.emplace_back(kernels_, groups[i].expert.gate, x_MD, dtype, keys_M[i]);
      if (has_ups()) kept_.up.emplace_back(kernels_, groups[i].expert.up, x_MD, dtype, keys_M[i]);
    }
    const Each gate_MF = multiply([&](size_t i) { return kept_.gate[i].start_forward(); });
    const Each up_MF =
        has_ups() ? multiply([&](size_t i) { return kept_.up[i].start_forward(); }) : Each(groups.size());
    for (size_t i = 0; i < groups.size(); ++i) {
      const Tensor hidden_MF = kept_.units.emplace_back(gating_, gate_MF[i], up_MF[i]).forward(kernels_);
      kept_.down.emplace_back(kernels_, groups[i].expert.down, hidden_MF, dtype, keys_M[i]);
    }
    Each terms_MD = kept_.y_MD = multiply([&](size_t i) { return kept_.down[i].start_forward(); });
    for (size_t i = 0; i < groups.size(); ++i) terms_MD[i] = terms_MD[i] * groups[i].shares_M1;
    if (!keeps_graph) kept_ = {};
    return terms_MD;
  }

  /// Writes the gradients of its shares, and returns those of its inputs if they are wanted.
  [[nodiscard]] Each backward(const Tensor& grad_TD, const Tensor& grad_shares_TC, bool input_wanted) const {
    Each grad_gate_MF = multiply([&](size_t i) {
      const Tensor grad_MD = grad_TD.index_select(0, groups[i].tokens_M);
      grad_shares_TC.view(-1).index_copy_(0, groups[i].places_M, (grad_MD * kept_.y_MD[i]).sum(1));
      return kept_.down[i].start_backward(grad_MD.mul_(groups[i].shares_M1), true);
    });
    Each grad_up_MF(groups.size());
    for (size_t i = 0; i < groups.size(); ++i) {
      std::tie(grad_gate_MF[i], grad_up_MF[i]) = kept_.units[i].backward(kernels_, grad_gate_MF[i]);
    }
    Each grad_MD = multiply([&](size_t i) { return kept_.gate[i].start_backward(grad_gate_MF[i], input_wanted); });
    if (!has_ups()) return grad_MD;
    const Each more_MD = multiply([&](size_t i) { return kept_.up[i].start_backward(grad_up_MF[i], input_wanted); });
    for (size_t i = 0; i < grad_MD.size(); ++i) grad_MD[i].add_(more_MD[i]);
    return grad_MD;
  }

  [[nodiscard]] int64_t tokens() const {
    int64_t count = 0;
    for (const Group& group : groups) count += group.tokens_M.numel();
    return count;
  }

  std::vector<Group> groups;

 private:
  [[nodiscard]] bool has_ups() const { return static_cast<bool>(groups[0].expert.up.weight); }

  /// Nothing when no product is wanted.
  Each multiply(const std::function<Multiplication(size_t)>& start) const {
    std::vector<Multiplication> all;
    Each results;
    for (size_t i = 0; i < groups.size(); ++i) {
      if (Multiplication one = start(i); one.out.defined()) results.push_back(all.emplace_back(std::move(one)).out);
    }
    kernels_.multiply_each(all);
    return results;
  }

  const Kernels& kernels_;
  ExpertGating gating_;
  struct {
    std::vector<Projection> gate, up, down;
    std::vector<GatedUnits> units;
    Each y_MD;
  } kept_;
};

/// Adds what `work` gives for each bundle to its tokens' rows. Bundles may run side by side, but they are added in
/// their own order, so a token's sum does not depend on the groups' sizes.
void sum_over_bundles(const Kernels& kernels, const std::vector<Bundle>& bundles, const Tensor& sum_TD,
                      const std::function<Each(size_t)>& work) {
  std::vector<size_t> largest_first(bundles.size());
  std::iota(largest_first.begin(), largest_first.end(), 0);
  std::ranges::stable_sort(largest_first, std::greater(), [&](size_t i) { return bundles[i].tokens(); });
  std::vector<Each> terms(bundles.size());
  kernels.run_jobs(std::ssize(bundles), [&](int64_t job) { terms[largest_first[job]] = work(largest_first[job]); });
  for (size_t i = 0; i < bundles.size(); ++i) {
    for (size_t j = 0; j < terms[i].size(); ++j) sum_TD.index_add_(0, bundles[i].groups[j].tokens_M, terms[i][j]);
  }
}

std::vector<Tensor> backward(const Kernels& kernels, const std::vector<Bundle>& bundles, const Tensor& grad_TD,
                             int64_t choices, bool input_wanted) {
  const Tensor grad_x_TD = input_wanted ? at::zeros_like(grad_TD) : Tensor();
  const Tensor grad_shares_TC = at::zeros({grad_TD.size(0), choices}, grad_TD.options());
  sum_over_bundles(kernels, bundles, grad_x_TD,
                   [&](size_t i) { return bundles[i].backward(grad_TD, grad_shares_TC, input_wanted); });
  return {grad_x_TD, grad_shares_TC};
}

}  // namespace

Expert Experts::at(int64_t index, ExpertRange held) const {
  const int64_t wide = down.inputs();
  const Linear own_down = down.slice({index, held.count, 0, down.outputs()});
  if (gate_up.transposed) return {gate_up.slice({index, held.count, 0, 2 * wide}), {}, own_down};
  Expert expert{gate_up.slice({index, held.count, 0, wide}), gate_up.slice({index, held.count, wide, wide}), own_down};
  for (size_t part = 0; Linear* linear : {&expert.gate, &expert.up, &expert.down}) {
    if (!own_adapters.empty() && !linear->adapter) linear->adapter = own_adapters[held.first + index][part];
    ++part;
  }
  return expert;
}

Tensor mix_experts(const Pass& pass, const Experts& experts, const Tensor& x_TD, const Tensor& chosen_TC,
                   const Tensor& shares_TC, const ExpertGating& gating) {
  if (pass.experts != nullptr) return dispatch_to_experts(pass, experts, x_TD, chosen_TC, shares_TC, gating);
  return mix_held_experts(pass, experts, {0, experts.count()}, x_TD, chosen_TC, shares_TC, gating);
}

Tensor mix_held_experts(const Pass& pass, const Experts& experts, ExpertRange held, const Tensor& x_TD,
                        const Tensor& chosen_TC, const Tensor& shares_TC, const ExpertGating& gating) {
  const GroupKernels* const stacking = pass.kernels.for_groups(x_TD.scalar_type());
  if (stacking != nullptr && x_TD.size(0) > 0 && can_stack(experts, held.count, x_TD.scalar_type()))
    return mix_stacked_experts(pass, *stacking, experts, held.count, x_TD, chosen_TC, shares_TC, gating);

  const int64_t choices = chosen_TC.size(1);
  const Tensor& keys_T = pass.layout.dropout_keys_T;
  const Tensor input_TD = detached(x_TD);
  const Tensor shares = detached(shares_TC).flatten();
  const std::vector<Tensor> places = sort_by_expert(chosen_TC, held.count);

  std::vector<Group> groups;
  for (int64_t i = 0; i < held.count; ++i) {
    if (places[i].numel() == 0) continue;
    groups.push_back({experts.at(i, held), places[i], places[i].div(choices, "floor"),
                      shares.index_select(0, places[i]).unsqueeze(1)});
  }

  const size_t together = pass.kernels.experts_at_once(experts.down.inputs() * experts.down.outputs());
  std::vector<Bundle> bundles;
  for (size_t first = 0; first < groups.size(); first += together) {
    bundles.emplace_back(pass.kernels, gating,
                         std::span(groups).subspan(first, std::min(together, groups.size() - first)));
  }

  const Tensor y_TD = at::zeros_like(input_TD);
  const bool keeps_graph = c10::GradMode::is_enabled();
  const Tensor factor_TD = pass.kernels.as_factor(input_TD);
  sum_over_bundles(pass.kernels, bundles, y_TD,
                   [&](size_t i) { return bundles[i].forward(factor_TD, x_TD.scalar_type(), keys_T, keeps_graph); });
  return record(y_TD, {x_TD, shares_TC}, experts.trained(),
                [&pass, bundles = std::move(bundles), choices, wanted = x_TD.requires_grad()](const Tensor& grad_TD) {
                  return backward(pass.kernels, bundles, grad_TD, choices, wanted);
                });
}

}  // namespace burnish
