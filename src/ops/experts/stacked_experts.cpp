// M counts the choices of all tokens, in the order of their experts. A share is applied before the down projection, so
// the backward pass needs only the gates and ups of the forward pass.

#include "ops/experts/stacked_experts.h"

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
    experts_M = sorted_M;
    tokens_M1 = places_M.div(chosen_TC.size(1), "floor").unsqueeze(1);
    rows_TC = places_M.to(at::kInt).argsort().view_as(chosen_TC);
    ends_E = at::searchsorted(sorted_M, at::arange(experts, sorted_M.options()), /*out_int32=*/true, /*right=*/true);
    if (keys_T.defined()) keys_M = keys_T.index_select(0, tokens_M1.flatten());
  }

  /// Where each row is in the flattened choices, and the reverse.
  Tensor places_M;
  Tensor rows_TC;
  Tensor tokens_M1;
  Tensor experts_M;
  Tensor ends_E;
  /// Of dropout, if any.
  Tensor keys_M;
};

/// Whether products can read the stack where it lies.
bool is_ready(const Linear& stack, DType dtype) {
  const Matrix matrix = stack.weight.matrix();
  return !matrix.quantized() && matrix.dense().dtype() == dtype;
}

/// One use of a stack: the gates and ups of all experts, or their downs. It leaves out a bias.
///
/// Where the stack has to be widened first, an adapter's term is not a product of its own, which would take two more
/// passes over the result. Its factors are put beside those of the base: x W' + low B' is (x | low) (W | B)'.
class StackedProjection {
 public:
  StackedProjection(const Pass& pass, const GroupKernels& groups, const Linear& stack, Sorting sorting, DType dtype)
      : kernels_(pass.kernels),
        groups_(groups),
        stack_(stack),
        adapter_(stack.as_leased().adapter),
        sorting_(std::move(sorting)),
        is_ready_(is_ready(stack, dtype)),
        count_(sorting_.ends_E.size(0)),
        inputs_(stack.inputs()),
        outputs_(stack.outputs()),
        rank_(adapter_ ? adapter_->down.spec().shape[0] / stack.weight.spec().shape[0] : 0),
        spare_(rounded_up(rank_, granule)) {}

  /// The arguments of the two passes are to be written into these.
  [[nodiscard]] Tensor new_input(const Tensor& like) const { return with_room(inputs_, like); }
  [[nodiscard]] Tensor new_output_gradient(const Tensor& like) const { return with_room(outputs_, like); }

  Tensor forward(const Tensor& x_MI) {
    if (adapter_) low_MR_ = multiply(dropped(x_MI), downs_ERI().to(x_MI.dtype()).mT()).mul_(adapter_->scale);
    if (is_ready_) {
      Tensor y_MO = multiply(x_MI, base_EOI().mT());
      return adapter_ ? y_MO.add_(multiply(low_MR_, ups_EOR().to(x_MI.dtype()).contiguous().mT())) : y_MO;
    }
    const Tensor stack_EOI = at::empty({count_, outputs_, rounded_up(inputs_ + spare_, line)}, x_MI.options())
                                 .narrow(2, 0, inputs_ + spare_);
    widen_into(stack_EOI);
    if (adapter_) stack_EOI.slice(2, inputs_).copy_(ups_EOR());
    return multiply(joined(x_MI, low_MR_), stack_EOI.mT());
  }

  /// Adds the weights' gradients, for which it takes the input again. Returns that of the input, if it is wanted.
  [[nodiscard]] Tensor backward(const Tensor& grad_MO, const std::function<Tensor()>& input, bool input_wanted) const {
    const Tensor grad_MR =
        adapter_ ? multiply(grad_MO, ups_EOR().to(grad_MO.dtype()).contiguous()).mul_(adapter_->scale) : Tensor();
    if (stack_.weight.trained())
      stack_.weight.gradient().add_(stack_.transposed ? across(input(), grad_MO) : across(grad_MO, input()));
    if (adapter_ && adapter_->up.trained()) {
      const auto thin = [&](const Tensor& a_MR, const Tensor& b_MN) { return across(a_MR, b_MN).narrow(1, 0, rank_); };
      adapter_->up.gradient().view({outputs_, rank_, count_}).add_(thin(low_MR_, grad_MO).permute({2, 1, 0}));
      adapter_->down.gradient().view({count_, rank_, inputs_}).add_(thin(grad_MR, dropped(input())));
    }
    if (!input_wanted) return {};

    const Tensor stack_EOI =
        is_ready_ ? base_EOI() : at::empty({count_, outputs_ + spare_, inputs_}, grad_MO.options());
    if (!is_ready_) widen_into(stack_EOI);
    if (!adapter_) return multiply(grad_MO, stack_EOI);
    if (is_ready_ || drops()) {
      return multiply(grad_MO, stack_EOI.narrow(1, 0, outputs_))
          .add_(dropped(multiply(grad_MR, downs_ERI().to(grad_MO.dtype()))));
    }
    stack_EOI.slice(1, outputs_).copy_(downs_ERI());
    return multiply(joined(grad_MO, grad_MR), stack_EOI);
  }

  [[nodiscard]] Tensor across(const Tensor& a_MO, const Tensor& b_MI) const {
    return groups_.multiply_across(a_MO, b_MI, sorting_.ends_E);
  }

 private:
  [[nodiscard]] Tensor with_room(int64_t width, const Tensor& like) const {
    const int64_t room = is_ready_ ? width : rounded_up(width + spare_, line);
    return at::empty({sorting_.places_M.size(0), room}, like.options()).narrow(1, 0, width);
  }

  /// `x_MN`, which has that room, with the optional `thin_MR` in it.
  [[nodiscard]] static Tensor joined(const Tensor& x_MN, const Tensor& thin_MR) {
    if (!thin_MR.defined()) return x_MN;
    Tensor both = x_MN.as_strided({x_MN.size(0), x_MN.size(1) + thin_MR.size(1)}, x_MN.strides());
    both.slice(1, x_MN.size(1)).copy_(thin_MR);
    return both;
  }

  [[nodiscard]] Tensor base_EOI() const {
    return stack_.transposed ? stack_.weight.value().mT() : stack_.weight.value();
  }

  void widen_into(const Tensor& stack_EOI) const {
    const std::optional<Quantized> packed = stack_.weight.matrix().quantized();
    const Tensor base = stack_EOI.narrow(1, 0, outputs_).narrow(2, 0, inputs_);
    packed ? groups_.widen(base, {&*packed, 1}, sorting_.ends_E) : void(base.copy_(base_EOI()));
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
  const Linear& stack_;
  std::optional<Adapter> adapter_;
  Sorting sorting_;
  bool is_ready_;
  int64_t count_;
  int64_t inputs_;
  int64_t outputs_;
  int64_t rank_;
  int64_t spare_;
  Tensor low_MR_;
};

class StackedMixture {
 public:
  StackedMixture(const Pass& pass, const GroupKernels& kernels, const Experts& experts, int64_t held, Tensor x_TD,
                 const Tensor& chosen_TC, const Tensor& shares_TC, const ExpertGating& gating)
      : kernels_(kernels),
        gating_{gating, experts.gate_up.transposed},
        bias_(experts.gate_up.bias),
        down_bias_(experts.down.bias),
        sorting_(chosen_TC, held, pass.layout.dropout_keys_T),
        gate_up_(pass, kernels, experts.gate_up, sorting_, x_TD.scalar_type()),
        down_(pass, kernels, experts.down, sorting_, x_TD.scalar_type()),
        x_TD_(std::move(x_TD)),
        shares_M_(shares_TC.flatten().index_select(0, sorting_.places_M)) {}

  Tensor forward() {
    wide_MW_ = gate_up_.forward(input());
    if (bias_) wide_MW_.add_(by_row(bias_));
    const Tensor terms_MD = down_.forward(hidden());
    // Each term is whole before the sum, as it is where it comes from another rank.
    if (down_bias_) terms_MD.addcmul_(by_row(down_bias_), shares_M_.unsqueeze(1));
    return summed(terms_MD);
  }

  /// The gradients of the input and of the shares.
  [[nodiscard]] std::vector<Tensor> backward(const Tensor& grad_TD, bool input_wanted) const {
    Tensor grad_terms_MD = gathered(down_.new_output_gradient(x_TD_), grad_TD);
    const Tensor through_bias_M = down_bias_ ? differentiate_down_bias(grad_terms_MD) : Tensor();
    Tensor grad_MF = down_.backward(std::exchange(grad_terms_MD, {}), [&] { return hidden(); }, true);
    Tensor grad_MW = gate_up_.new_output_gradient(x_TD_);
    const Tensor grad_shares_M =
        kernels_.glu_backward(grad_MW, std::exchange(grad_MF, {}), wide_MW_, shares_M_, gating_);
    if (down_bias_) grad_shares_M.add_(through_bias_M);
    if (bias_.trained())
      bias_.gradient().add_(
          gate_up_.across(at::ones({grad_MW.size(0), granule}, grad_MW.options()), grad_MW).select(1, 0));
    const Tensor grad_MD = gate_up_.backward(grad_MW, [&] { return input(); }, input_wanted);
    return {input_wanted ? summed(grad_MD) : Tensor(),
            grad_shares_M.index_select(0, sorting_.rows_TC.flatten()).view_as(sorting_.rows_TC)};
  }

 private:
  [[nodiscard]] Tensor by_row(const Weight& bias) const {
    return bias.value().index_select(0, sorting_.experts_M.to(at::kInt));
  }

  /// Adds its gradient, and returns what it adds to that of the shares.
  [[nodiscard]] Tensor differentiate_down_bias(const Tensor& grad_MD) const {
    if (down_bias_.trained())
      down_bias_.gradient().add_(down_.across(shares_M_.unsqueeze(1).repeat({1, granule}), grad_MD).select(1, 0));
    return (grad_MD * by_row(down_bias_)).sum(1, false, at::kFloat);
  }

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
    kernels_.glu(hidden_MF, wide_MW_, shares_M_, gating_);
    return hidden_MF;
  }

  const GroupKernels& kernels_;
  RowGating gating_;
  Weight bias_;
  Weight down_bias_;
  Sorting sorting_;
  StackedProjection gate_up_;
  StackedProjection down_;
  Tensor x_TD_;
  Tensor shares_M_;
  Tensor wide_MW_;
};

}  // namespace

bool can_stack(const Experts& experts, int64_t held, DType dtype) {
  // libtorch prepares each group in a thread of one block.
  constexpr int64_t too_many_groups = 1024;
  // The experts of a larger stack each keep a GPU busy, and a copy of it would take over 4 GiB.
  constexpr int64_t most_copied = int64_t{1} << 31;
  const Linear& gate_up = experts.gate_up;
  const bool copies = gate_up.weight.trained() || !is_ready(gate_up, dtype) || !is_ready(experts.down, dtype);
  return experts.own_adapters.empty() && held < too_many_groups && experts.down.inputs() % granule == 0 &&
         experts.down.outputs() % granule == 0 &&
         (!copies || held * gate_up.outputs() * gate_up.inputs() <= most_copied);
}

Tensor mix_stacked_experts(const Pass& pass, const GroupKernels& kernels, const Experts& experts, int64_t held,
                           const Tensor& x_TD, const Tensor& chosen_TC, const Tensor& shares_TC,
                           const ExpertGating& gating) {
  StackedMixture mixture(pass, kernels, experts, held, detached(x_TD), chosen_TC, detached(shares_TC), gating);
  const Tensor output_TD = mixture.forward();
  return record(
      output_TD, {x_TD, shares_TC}, experts.trained(),
      [mixture, wanted = x_TD.requires_grad()](const Tensor& grad_TD) { return mixture.backward(grad_TD, wanted); });
}

}  // namespace burnish
