// M counts the choices of all tokens, in the order of their experts. A share is applied before the down projection, so
// the backward pass needs only the gates and ups of the forward pass.

#include "ops/stacked_experts.h"

#include <algorithm>

#include "ops/autograd.h"
#include "ops/kernels/group_kernels.h"

namespace burnish {
namespace {

/// A grouped product needs rows of whole 16 bytes, and is fastest if they start at multiples of 128.
constexpr int64_t granule = 8;
constexpr int64_t line = 64;

int64_t rounded_up(int64_t size, int64_t unit) { return (size + unit - 1) / unit * unit; }

struct Sorting {
  Sorting(const Tensor& chosen_TC, int64_t experts, const Tensor& keys_T) {
    const auto [sorted_M, order_M] = chosen_TC.flatten().to(at::kShort).sort(std::optional(true), 0);
    places_M = order_M;
    tokens_M1 = places_M.div(chosen_TC.size(1), "floor").unsqueeze(1);
    rows_TC = places_M.to(at::kInt).argsort().view_as(chosen_TC);
    ends_E = at::searchsorted(sorted_M, at::arange(experts, sorted_M.options()), /*out_int32=*/true, /*right=*/true);
    if (keys_T.defined()) keys_M = keys_T.index_select(0, tokens_M1.flatten());
  }

  /// Where each row is in the flattened choices, and the reverse.
  Tensor places_M;
  Tensor rows_TC;
  Tensor tokens_M1;
  Tensor ends_E;
  /// Of dropout, if any.
  Tensor keys_M;
};

/// One use of the same linear layers of all experts: their gates and ups, or their downs.
///
/// An adapter's term is not a product of its own, which would take two more passes over the result. Its factors are put
/// beside those of the base: x W' + low B' is (x | low) (W | B)'.
class StackedProjection {
 public:
  StackedProjection(const Kernels& kernels, const GroupKernels& groups, const std::vector<Expert>& experts,
                    std::vector<Linear Expert::*> parts, Sorting sorting)
      : kernels_(kernels),
        groups_(groups),
        experts_(experts),
        parts_(std::move(parts)),
        sorting_(std::move(sorting)),
        adapter_((experts[0].*parts_[0]).adapter),
        count_(std::ssize(experts)),
        inputs_((experts[0].*parts_[0]).weight.spec().shape[1]),
        outputs_((experts[0].*parts_[0]).outputs() * std::ssize(parts_)),
        rank_(adapter_ ? adapter_->down.spec().shape[0] / count_ : 0),
        spare_(rounded_up(rank_, granule)) {}

  /// The arguments of the two passes are to be written into these.
  [[nodiscard]] Tensor new_input(const Tensor& like) const { return with_room(inputs_, like); }
  [[nodiscard]] Tensor new_output_gradient(const Tensor& like) const { return with_room(outputs_, like); }

  [[nodiscard]] bool is_trained() const { return adapter_ && adapter_->up.trained(); }

  Tensor forward(const Tensor& x_MI) {
    const Tensor stack_EOI = at::empty({count_, outputs_, rounded_up(inputs_ + spare_, line)}, x_MI.options())
                                 .narrow(2, 0, inputs_ + spare_);
    stack_bases(stack_EOI);
    if (adapter_) {
      stack_EOI.slice(2, inputs_).copy_(ups_EOR());
      low_MR_ = multiply(dropped(x_MI), downs_ERI().to(x_MI.dtype()).mT()).mul_(adapter_->scale);
    }
    return multiply(joined(x_MI, low_MR_), stack_EOI.mT());
  }

  /// Adds the adapter's gradients, for which it takes the input again. Returns that of the input, if it is wanted.
  [[nodiscard]] Tensor backward(const Tensor& grad_MO, const std::function<Tensor()>& input, bool input_wanted) const {
    const Tensor grad_MR =
        adapter_ ? multiply(grad_MO, ups_EOR().to(grad_MO.dtype()).contiguous()).mul_(adapter_->scale) : Tensor();
    if (is_trained()) {
      const auto across = [&](const Tensor& a_MR, const Tensor& b_MN) {
        return groups_.multiply_across(a_MR, b_MN, sorting_.ends_E).narrow(1, 0, rank_);
      };
      adapter_->up.gradient().view({outputs_, rank_, count_}).add_(across(low_MR_, grad_MO).permute({2, 1, 0}));
      adapter_->down.gradient().view({count_, rank_, inputs_}).add_(across(grad_MR, dropped(input())));
    }
    if (!input_wanted) return {};

    const Tensor stack_EOI = at::empty({count_, outputs_ + spare_, inputs_}, grad_MO.options());
    stack_bases(stack_EOI);
    if (!adapter_) return multiply(grad_MO, stack_EOI);
    const Tensor adapters_ERI = stack_EOI.slice(1, outputs_).copy_(downs_ERI());
    if (!drops()) return multiply(joined(grad_MO, grad_MR), stack_EOI);
    return multiply(grad_MO, stack_EOI.narrow(1, 0, outputs_)).add_(dropped(multiply(grad_MR, adapters_ERI)));
  }

 private:
  [[nodiscard]] Tensor with_room(int64_t width, const Tensor& like) const {
    return at::empty({sorting_.places_M.size(0), rounded_up(width + spare_, line)}, like.options()).narrow(1, 0, width);
  }

  /// `x_MN`, which has that room, with the optional `thin_MR` in it.
  [[nodiscard]] static Tensor joined(const Tensor& x_MN, const Tensor& thin_MR) {
    if (!thin_MR.defined()) return x_MN;
    Tensor both = x_MN.as_strided({x_MN.size(0), x_MN.size(1) + thin_MR.size(1)}, x_MN.strides());
    both.slice(1, x_MN.size(1)).copy_(thin_MR);
    return both;
  }

  void stack_bases(const Tensor& stack_EOI) const {
    const int64_t height = outputs_ / std::ssize(parts_);
    for (int64_t i = 0; i < std::ssize(parts_); ++i) {
      std::vector<Matrix> matrices;
      matrices.reserve(experts_.size());
      for (const Expert& expert : experts_) matrices.push_back((expert.*parts_[i]).weight.matrix());
      groups_.stack(stack_EOI.narrow(1, i * height, height).narrow(2, 0, inputs_), matrices);
    }
  }

  /// The adapter's two matrices for each expert, with zeros up to a rank of `spare_`.
  [[nodiscard]] Tensor downs_ERI() const {
    const Tensor given = adapter_->down.value().view({count_, rank_, inputs_});
    return spare_ == rank_ ? given : at::constant_pad_nd(given, {0, 0, 0, spare_ - rank_});
  }
  [[nodiscard]] Tensor ups_EOR() const {
    const Tensor given = adapter_->up.value().view({outputs_, rank_, count_}).permute({2, 0, 1});
    return spare_ == rank_ ? given : at::constant_pad_nd(given, {0, spare_ - rank_});
  }

  [[nodiscard]] Tensor multiply(const Tensor& x_MI, const Tensor& stack_EIO) const {
    return groups_.multiply(x_MI, stack_EIO, sorting_.ends_E);
  }

  [[nodiscard]] bool drops() const { return sorting_.keys_M.defined() && adapter_->dropout.rate > 0; }
  [[nodiscard]] Tensor dropped(const Tensor& x_MI) const {
    return drops() ? kernels_.drop(x_MI.contiguous(), sorting_.keys_M, adapter_->dropout) : x_MI;
  }

  const Kernels& kernels_;
  const GroupKernels& groups_;
  const std::vector<Expert>& experts_;
  std::vector<Linear Expert::*> parts_;
  Sorting sorting_;
  /// All parts of all experts have slices of this one.
  std::optional<Adapter> adapter_;
  int64_t count_;
  int64_t inputs_;
  int64_t outputs_;
  int64_t rank_;
  int64_t spare_;
  Tensor low_MR_;
};

class StackedMixture {
 public:
  StackedMixture(const Pass& pass, const GroupKernels& kernels, const std::vector<Expert>& experts, Tensor x_TD,
                 const Tensor& chosen_TC, const Tensor& shares_TC, Activation activation)
      : kernels_(kernels),
        activation_(activation),
        sorting_(chosen_TC, std::ssize(experts), pass.layout.dropout_keys_T),
        gate_up_(pass.kernels, kernels, experts, {&Expert::gate, &Expert::up}, sorting_),
        down_(pass.kernels, kernels, experts, {&Expert::down}, sorting_),
        x_TD_(std::move(x_TD)),
        shares_M_(shares_TC.flatten().index_select(0, sorting_.places_M)) {}

  [[nodiscard]] bool is_trained() const { return gate_up_.is_trained() || down_.is_trained(); }

  Tensor forward() {
    wide_MW_ = gate_up_.forward(input());
    const Tensor terms_MD = down_.forward(hidden());
    return summed(terms_MD);
  }

  /// The gradients of the input and of the shares.
  [[nodiscard]] std::vector<Tensor> backward(const Tensor& grad_TD, bool input_wanted) const {
    Tensor grad_MF =
        down_.backward(gathered(down_.new_output_gradient(x_TD_), grad_TD), [&] { return hidden(); }, true);
    Tensor grad_MW = gate_up_.new_output_gradient(x_TD_);
    const Tensor grad_shares_M =
        kernels_.glu_backward(grad_MW, std::exchange(grad_MF, {}), wide_MW_, shares_M_, activation_);
    const Tensor grad_MD = gate_up_.backward(grad_MW, [&] { return input(); }, input_wanted);
    return {input_wanted ? summed(grad_MD) : Tensor(),
            grad_shares_M.index_select(0, sorting_.rows_TC.flatten()).view_as(sorting_.rows_TC)};
  }

 private:
  [[nodiscard]] Tensor gathered(Tensor out_MD, const Tensor& x_TD) const {
    kernels_.sum_rows(out_MD, x_TD.contiguous(), sorting_.tokens_M1);
    return out_MD;
  }

  [[nodiscard]] Tensor summed(const Tensor& terms_MD) const {
    Tensor sum_TD = at::empty(x_TD_.sizes(), x_TD_.options());
    kernels_.sum_rows(sum_TD, terms_MD, sorting_.rows_TC);
    return sum_TD;
  }

  [[nodiscard]] Tensor input() const { return gathered(gate_up_.new_input(x_TD_), x_TD_); }

  [[nodiscard]] Tensor hidden() const {
    Tensor hidden_MF = down_.new_input(x_TD_);
    kernels_.glu(hidden_MF, wide_MW_, shares_M_, activation_);
    return hidden_MF;
  }

  const GroupKernels& kernels_;
  Activation activation_;
  Sorting sorting_;
  StackedProjection gate_up_;
  StackedProjection down_;
  Tensor x_TD_;
  Tensor shares_M_;
  Tensor wide_MW_;
};

}  // namespace

bool can_stack(const std::vector<Expert>& experts) {
  // gpt-oss's have biases, and a gate of another kind.
  if (!experts[0].up.weight) return false;
  const auto is_frozen = [](const Expert& expert) {
    return !expert.gate.weight.trained() && !expert.up.weight.trained() && !expert.down.weight.trained();
  };
  const int64_t hidden = experts[0].up.outputs();
  const int64_t width = experts[0].down.outputs();
  // libtorch prepares each group in a thread of one block.
  constexpr size_t too_many_groups = 1024;
  return experts.size() < too_many_groups && width * hidden <= 1 << 23 && width % granule == 0 &&
         hidden % granule == 0 && std::ranges::all_of(experts, is_frozen);
}

Tensor mix_stacked_experts(const Pass& pass, const GroupKernels& kernels, const std::vector<Expert>& experts,
                           const Tensor& x_TD, const Tensor& chosen_TC, const Tensor& shares_TC,
                           Activation activation) {
  StackedMixture mixture(pass, kernels, experts, detached(x_TD), chosen_TC, detached(shares_TC), activation);
  const Tensor y_TD = mixture.forward();
  return record(
      y_TD, {x_TD, shares_TC}, mixture.is_trained(),
      [mixture, wanted = x_TD.requires_grad()](const Tensor& grad_TD) { return mixture.backward(grad_TD, wanted); });
}

}  // namespace burnish
