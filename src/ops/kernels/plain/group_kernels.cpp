#include "ops/kernels/group_kernels.h"

#include "ops/kernels/gated_units.h"

namespace burnish {
namespace {

/// In fp32.
std::vector<Tensor> groups_of(const Tensor& x_MD, const Tensor& ends_E) {
  return x_MD.to(at::kFloat).tensor_split(ends_E.cpu().to(at::kLong).slice(0, 0, -1));
}

GatedUnits units_of(const Tensor& wide_MW, const RowGating& gating) {
  const Tensor floats_MW = wide_MW.to(at::kFloat);
  const std::vector<Tensor> halves = gating.is_interleaved ? std::vector{floats_MW, Tensor()} : floats_MW.chunk(2, 1);
  return {gating.units, halves[0], halves[1]};
}

class PlainGroupKernels final : public GroupKernels {
 public:
  void widen(const Tensor& out_EOI, std::span<const Quantized> sources, const Tensor& /*ends_E*/) const override {
    for (size_t i = 0; const Tensor& some : out_EOI.chunk(std::ssize(sources)))
      some.copy_(sources[i++].dense().view(some.sizes()));
  }

  void sum_rows(const Tensor& out_ND, const Tensor& x_TD, const Tensor& rows_NC) const override {
    out_ND.copy_(x_TD.index_select(0, rows_NC.flatten()).unflatten(0, rows_NC.sizes()).sum(1, false, at::kFloat));
  }

  [[nodiscard]] Tensor multiply(const Tensor& x_MI, const Tensor& stack_EIO, const Tensor& ends_E) const override {
    std::vector<Tensor> groups = groups_of(x_MI, ends_E);
    // The matrix of an empty group need not have been written.
    for (int64_t i = 0; Tensor& rows : groups) {
      const Tensor matrix_IO = stack_EIO[i++];
      rows = rows.size(0) == 0 ? rows.new_empty({0, matrix_IO.size(1)}) : rows.mm(matrix_IO.to(at::kFloat));
    }
    return at::cat(groups).to(x_MI.dtype());
  }

  [[nodiscard]] Tensor multiply_across(const Tensor& a_MO, const Tensor& b_MI, const Tensor& ends_E) const override {
    std::vector<Tensor> groups = groups_of(a_MO, ends_E);
    const std::vector<Tensor> others = groups_of(b_MI, ends_E);
    for (size_t i = 0; i < groups.size(); ++i) groups[i] = groups[i].t().mm(others[i]);
    return at::stack(groups).to(a_MO.dtype());
  }

  void glu(const Tensor& out_MF, const Tensor& wide_MW, const Tensor& shares_M,
           const RowGating& gating) const override {
    out_MF.copy_(units_of(wide_MW, gating).forward(plain_kernels()) * shares_M.unsqueeze(1));
  }

  [[nodiscard]] Tensor glu_backward(const Tensor& grad_wide_MW, const Tensor& grad_MF, const Tensor& wide_MW,
                                    const Tensor& shares_M, const RowGating& gating) const override {
    GatedUnits units = units_of(wide_MW, gating);
    const auto [grad_gate, grad_up] = units.backward(plain_kernels(), grad_MF.to(at::kFloat) * shares_M.unsqueeze(1));
    grad_wide_MW.copy_(grad_up.defined() ? at::cat({grad_gate, grad_up}, 1) : grad_gate);
    return (units.forward(plain_kernels()) * grad_MF).sum(1).to(shares_M.dtype());
  }
};

}  // namespace

const GroupKernels& plain_group_kernels() {
  static const PlainGroupKernels kernels;
  return kernels;
}

}  // namespace burnish
