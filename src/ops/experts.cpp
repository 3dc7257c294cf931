#include "ops/experts.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <optional>
#include <utility>

#include <c10/core/GradMode.h>

#include "ops/autograd.h"

namespace burnish {
namespace {

/// For each expert, the places in the flattened `chosen_TC` that name it, in ascending order.
std::vector<Tensor> sort_by_expert(const Tensor& chosen_TC, int64_t experts) {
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

/// One expert's forward pass over its M tokens, with what the backward pass needs of it.
class ExpertRun {
 public:
  ExpertRun(const Kernels& kernels, const Expert& expert, const Tensor& x_MD, const Tensor& dropout_keys_M)
      : kernels_(kernels),
        gate_(kernels, expert.gate, x_MD, dropout_keys_M),
        up_(kernels, expert.up, x_MD, dropout_keys_M),
        gate_MF_(gate_.forward()),
        up_MF_(up_.forward()),
        down_(kernels, expert.down, kernels.swiglu(gate_MF_, up_MF_), dropout_keys_M),
        y_MD_(down_.forward()) {}

  [[nodiscard]] const Tensor& output() const { return y_MD_; }

  [[nodiscard]] Tensor backward(const Tensor& grad_MD, bool input_wanted) const {
    const auto [grad_gate_MF, grad_up_MF] = kernels_.swiglu_backward(down_.backward(grad_MD, true), gate_MF_, up_MF_);
    const Tensor through_gate_MD = gate_.backward(grad_gate_MF, input_wanted);
    const Tensor through_up_MD = up_.backward(grad_up_MF, input_wanted);
    return input_wanted ? through_gate_MD.add_(through_up_MD) : Tensor();
  }

 private:
  const Kernels& kernels_;
  Projection gate_;
  Projection up_;
  Tensor gate_MF_;
  Tensor up_MF_;
  Projection down_;
  Tensor y_MD_;
};

/// The tokens that chose one expert.
struct Group {
  size_t expert = 0;
  Tensor places_M;
  /// No token is here twice, so adding at these rows is deterministic on any device.
  Tensor tokens_M;
  Tensor shares_M1;
  std::optional<ExpertRun> run;
};

/// Adds what `work` gives for each group to its tokens' rows, unless `sum_TD` is undefined. Groups may run side by
/// side, but they are added in their own order, so a token's sum does not depend on the groups' sizes.
void sum_over_groups(const Kernels& kernels, const std::vector<Group>& groups, const Tensor& sum_TD,
                     const std::function<Tensor(size_t)>& work) {
  std::vector<size_t> largest_first(groups.size());
  std::iota(largest_first.begin(), largest_first.end(), 0);
  std::ranges::stable_sort(largest_first, std::greater(), [&](size_t i) { return groups[i].tokens_M.numel(); });
  std::vector<Tensor> terms(groups.size());
  kernels.run_jobs(std::ssize(groups), [&](int64_t job) { terms[largest_first[job]] = work(largest_first[job]); });
  if (!sum_TD.defined()) return;
  for (size_t i = 0; i < groups.size(); ++i) sum_TD.index_add_(0, groups[i].tokens_M, terms[i]);
}

std::vector<Tensor> backward(const Kernels& kernels, const std::vector<Group>& groups, const Tensor& grad_TD,
                             int64_t choices, bool input_wanted) {
  const Tensor grad_x_TD = input_wanted ? at::zeros_like(grad_TD) : Tensor();
  const Tensor grad_shares_TC = at::zeros({grad_TD.size(0), choices}, grad_TD.options());
  sum_over_groups(kernels, groups, grad_x_TD, [&](size_t i) {
    const auto& [expert, places_M, tokens_M, shares_M1, run] = groups[i];
    const Tensor grad_MD = grad_TD.index_select(0, tokens_M);
    grad_shares_TC.view(-1).index_copy_(0, places_M, (grad_MD * run->output()).sum(1));
    return run->backward(grad_MD.mul_(shares_M1), input_wanted);
  });
  return {grad_x_TD, grad_shares_TC};
}

bool is_trained(const Expert& expert) { return expert.gate.trained() || expert.up.trained() || expert.down.trained(); }

}  // namespace

Tensor mix_experts(const Pass& pass, const std::vector<Expert>& experts, const Tensor& x_TD, const Tensor& chosen_TC,
                   const Tensor& shares_TC) {
  const int64_t choices = chosen_TC.size(1);
  const Tensor& keys_T = pass.layout.dropout_keys_T;
  const Tensor input_TD = x_TD.detach();
  const Tensor shares = shares_TC.detach().flatten();
  const std::vector<Tensor> places = sort_by_expert(chosen_TC, std::ssize(experts));

  std::vector<Group> groups;
  for (size_t i = 0; i < experts.size(); ++i) {
    if (places[i].numel() == 0) continue;
    groups.push_back({i, places[i], places[i].div(choices, "floor"), shares.index_select(0, places[i]).unsqueeze(1)});
  }

  const Tensor y_TD = at::zeros_like(input_TD);
  const bool keeps_graph = c10::GradMode::is_enabled();
  sum_over_groups(pass.kernels, groups, y_TD, [&](size_t i) {
    auto& [expert, places_M, tokens_M, shares_M1, run] = groups[i];
    const Tensor keys_M = keys_T.defined() ? keys_T.index_select(0, tokens_M) : Tensor();
    Tensor y_MD =
        run.emplace(pass.kernels, experts[expert], input_TD.index_select(0, tokens_M), keys_M).output() * shares_M1;
    if (!keeps_graph) run.reset();
    return y_MD;
  });
  return record(y_TD, {x_TD, shares_TC}, std::ranges::any_of(experts, is_trained),
                [&pass, groups = std::move(groups), choices, wanted = x_TD.requires_grad()](const Tensor& grad_TD) {
                  return backward(pass.kernels, groups, grad_TD, choices, wanted);
                });
}

}  // namespace burnish
