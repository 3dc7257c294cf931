// A linear layer's weight and adapters as one matrix.

#include <algorithm>
#include <functional>

#include "ops/dora.h"
#include "ops/linear.h"

namespace burnish {
namespace {

/// Cuts fp32 numbers to a narrower type's digits, each up or down with the odds that keep its mean. Rounding to the
/// nearest would take a weight back to its base whenever an update is below half of its last place, as early ones are.
Tensor dithered(const Tensor& x, DType dtype) {
  if (dtype == at::kFloat) return x;
  const int64_t places = dtype == at::kHalf ? 1 << 13 : 1 << 16;
  // Multiples of the golden ratio spread evenly over any stretch.
  const int64_t golden = dtype == at::kHalf ? 5063 : 40'503;
  const Tensor noise = at::arange(x.numel(), x.options().dtype(at::kInt))
                           .bitwise_and_(places - 1)
                           .mul_(golden - places)
                           .bitwise_and_(places - 1);
  return x.view(at::kInt).add_(noise.view_as(x)).bitwise_and_(-places).view(at::kFloat);
}

/// The weight alone, as outputs by inputs. It is a view unless it is quantised.
Tensor dense_base(const Kernels& kernels, const Linear& linear, DType dtype) {
  const Matrix base = linear.weight.matrix();
  if (!base.quantized()) return linear.transposed ? base.dense().mT() : base.dense();
  std::vector<int64_t> shape = linear.weight.spec().shape;
  if (linear.transposed) std::swap(shape.end()[-2], shape.back());
  // A rank may hold only some of a stack's experts.
  shape[0] = -1;
  return kernels.widen(*base.quantized(), dtype).view(shape);
}

/// Gives `use` the sum of the base and the adapters for some outputs at a time, since that is in fp32.
void sum_in_pieces(const Linear& linear, const Tensor& stack_EOI,
                   const std::function<void(int64_t first, const Tensor& sum_EOI)>& use) {
  const int64_t count = stack_EOI.size(0);
  constexpr int64_t piece = int64_t{1} << 24;
  const int64_t rows = std::clamp<int64_t>(piece / count / linear.inputs(), 1, linear.outputs());
  for (int64_t first = 0; first < linear.outputs(); first += rows) {
    Tensor sum_EOI = stack_EOI.slice(1, first, first + rows).to(at::kFloat);
    for (const std::optional<Adapter>& adapter : {linear.beneath, linear.adapter}) {
      if (!adapter) continue;
      const Tensor ups_EOR = adapter->up.value().to(at::kFloat).view({linear.outputs(), -1, count}).permute({2, 0, 1});
      const Tensor downs_ERI = adapter->down.value().to(at::kFloat).view({count, -1, linear.inputs()});
      sum_EOI = sum_EOI.baddbmm(ups_EOR.slice(1, first, first + rows), downs_ERI, 1, adapter->scale);
    }
    use(first, sum_EOI);
  }
}

Tensor norms_of_rows(const Tensor& x_1OI) { return at::linalg_vector_norm(x_1OI[0], 2, 1); }

}  // namespace

Tensor folded_matrix(const Kernels& kernels, const Linear& linear, DType dtype) {
  const Linear own = linear.as_leased();
  const bool is_adapted = own.adapter || own.beneath;
  Tensor folded = dense_base(kernels, own, dtype).to(dtype, false, is_adapted && !own.weight.matrix().quantized());
  if (!is_adapted) return folded;
  const Tensor stack_EOI = folded.dim() == 3 ? folded : folded.unsqueeze(0);
  sum_in_pieces(own, stack_EOI, [&](int64_t first, const Tensor& sum_EOI) {
    const int64_t rows = sum_EOI.size(1);
    if (is_decomposed(own))
      sum_EOI.mul_(
          gains_to(own.adapter->magnitude.value().narrow(0, first, rows), norms_of_rows(sum_EOI)).unsqueeze(1));
    stack_EOI.narrow(1, first, rows).copy_(dithered(sum_EOI, dtype));
  });
  return folded;
}

Tensor row_norms(const Kernels& kernels, const Linear& linear, DType dtype) {
  std::vector<Tensor> norms;
  sum_in_pieces(linear, dense_base(kernels, linear, dtype).unsqueeze(0),
                [&](int64_t /*first*/, const Tensor& sum_1OI) { norms.push_back(norms_of_rows(sum_1OI)); });
  return at::cat(norms);
}

}  // namespace burnish
