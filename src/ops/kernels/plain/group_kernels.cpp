#include "ops/kernels/group_kernels.h"

#include "ops/kernels/kernels.h"

namespace burnish {
namespace {

/// In fp32.
std::vector<Tensor> groups_of(const Tensor& x_MD, const Tensor& ends_E) {
  return x_MD.to(at::kFloat).tensor_split(ends_E.cpu().to(at::kLong).slice(0, 0, -1));
}

std::vector<Tensor> gates_and_ups(const Tensor& wide_MW) { return wide_MW.to(at::kFloat).chunk(2, 1); }

class PlainGroupKernels final : public GroupKernels {
 public:
  void stack(const Tensor& out_EOI, std::span<const Matrix> matrices) const override {
    for (int64_t i = 0; i < std::ssize(matrices); ++i) out_EOI[i].copy_(matrices[i].dense());
  }

  void sum_rows(const Tensor& out_ND, const Tensor& x_TD, const Tensor& rows_NC) const override {
    out_ND.copy_(x_TD.index_select(0, rows_NC.flatten()).unflatten(0, rows_NC.sizes()).sum(1, false, at::kFloat));
  }

  [[nodiscard]] Tensor multiply(const Tensor& x_MI, const Tensor& stack_EIO, const Tensor& ends_E) const override {
    std::vector<Tensor> groups = groups_of(x_MI, ends_E);
    for (int64_t i = 0; i < std::ssize(groups); ++i) groups[i] = groups[i].mm(stack_EIO[i].to(at::kFloat));
    return at::cat(groups).to(x_MI.dtype());
  }

  [[nodiscard]] Tensor multiply_across(const Tensor& a_MO, const Tensor& b_MI, const Tensor& ends_E) const override {
    std::vector<Tensor> groups = groups_of(a_MO, ends_E);
    const std::vector<Tensor> others = groups_of(b_MI, ends_E);
    for (size_t i = 0; i < groups.size(); ++i) groups[i] = groups[i].t().mm(others[i]);
    return at::stack(groups).to(a_MO.dtype());
  }

  void glu(const Tensor& out_MF, const Tensor& wide_MW, const Tensor& shares_M, Activation activation) const override {
    const std::vector<Tensor> halves = gates_and_ups(wide_MW);
    out_MF.copy_(plain_kernels().glu(halves[0], halves[1], activation) * shares_M.unsqueeze(1));
  }

  [[nodiscard]] Tensor glu_backward(const Tensor& grad_wide_MW, const Tensor& grad_MF, const Tensor& wide_MW,
                                    const Tensor& shares_M, Activation activation) const override {
    const std::vector<Tensor> halves = gates_and_ups(wide_MW);
    const auto [grad_gate, grad_up] =
        plain_kernels().glu_backward(grad_MF.to(at::kFloat) * shares_M.unsqueeze(1), halves[0], halves[1], activation);
    grad_wide_MW.copy_(at::cat({grad_gate, grad_up}, 1));
    return (plain_kernels().glu(halves[0], halves[1], activation) * grad_MF).sum(1).to(shares_M.dtype());
  }
};

}  // namespace

const GroupKernels& plain_group_kernels() {
  static const PlainGroupKernels kernels;
  return kernels;
}

}  // namespace burnish
