#include <algorithm>
#include <utility>

#include "ops/kernels/gpu/group_kernels.h"
#include "ops/kernels/gpu/support.h"

namespace burnish::gpu {
namespace {

/// A product of no more depth than this is bound by memory, as an adapter's is.
constexpr int64_t thin_depth = 256;

bool are_alike(const Quantized& one, const Quantized& other) {
  return one.rows == other.rows && one.columns == other.columns && one.members == other.members;
}

/// One term of one sum.
struct Step {
  Tensor out;
  Product product;
  bool adds;

  /// That in which the factors are multiplied.
  [[nodiscard]] DType dtype() const { return out.dtype() == at::kFloat ? product.a.scalar_type() : out.scalar_type(); }

  [[nodiscard]] bool goes_with(const Step& other) const {
    const auto& codes = product.b.quantized();
    const auto& other_codes = other.product.b.quantized();
    return dtype() == other.dtype() && out.dtype() == other.out.dtype() &&
           (codes && other_codes ? are_alike(*codes, *other_codes) : !codes && !other_codes);
  }
};

/// The thin terms go first, and as one. A deep product adds to its output at no cost, since it is bound by arithmetic,
/// while each thin one would read and write all of it.
std::vector<Product> in_cheapest_order(const Multiplication& sum) {
  std::vector<Product> terms;
  std::ranges::copy_if(sum.products, std::back_inserter(terms), [](const Product& term) { return term.a.size(1) > 0; });
  const auto deep = std::ranges::stable_partition(
      terms, [](const Product& term) { return term.a.size(1) <= thin_depth && !term.b.quantized(); });
  // With few rows, the copies would cost more than they save.
  if (deep.begin() - terms.begin() < 2 || sum.out.size(0) <= thin_depth) return terms;
  std::vector<Tensor> lefts;
  std::vector<Tensor> rights;
  for (const auto& [a, b] : std::span(terms.begin(), deep.begin())) {
    lefts.push_back(a);
    rights.push_back(b.dense());
  }
  terms.erase(terms.begin() + 1, deep.begin());
  terms[0] = {at::cat(lefts, 1), at::cat(rights, 0)};
  return terms;
}

/// What BLAS reads as the transpose of `x`. ATen leaves any stride on a dimension of size 1.
Gemm::Operand as_transpose(const Tensor& x) {
  const auto leading = [&](int64_t outer) { return x.size(outer) == 1 ? x.size(1 - outer) : x.stride(outer); };
  const auto runs_along = [&](int64_t inner) {
    return (x.stride(inner) == 1 || x.size(inner) == 1) && leading(1 - inner) >= x.size(inner);
  };
  if (runs_along(1)) return {x, leading(0), false};
  return runs_along(0) ? Gemm::Operand{x, leading(1), true} : as_transpose(x.contiguous());
}

/// Steps that go with each other, and write to no common memory.
void run_together(const Backend& backend, std::span<const Step> steps) {
  const DType dtype = steps[0].dtype();
  std::vector<Quantized> codes;
  for (const Step& step : steps) {
    if (step.product.b.quantized()) codes.push_back(*step.product.b.quantized());
  }
  const Tensor stack = codes.empty() ? Tensor() : widened(backend, codes, dtype);
  std::vector<Gemm> gemms;
  for (const auto& [out, product, adds] : steps) {
    const auto& [a, b] = product;
    const Tensor dense = codes.empty() ? b.tensor().to(dtype) : stack[std::ssize(gemms)];
    // Column-major, out = a b is out' = b' a'.
    gemms.push_back({.m = out.size(1),
                     .n = out.size(0),
                     .k = a.size(1),
                     .a = as_transpose(b.transposed() ? dense.t() : dense),
                     .b = as_transpose(a.to(dtype)),
                     .c = as_transpose(out),
                     .adds = adds});
  }
  backend.multiply(gemms);
}

}  // namespace

Tensor widened(const Backend& backend, std::span<const Quantized> all, DType dtype) {
  const Quantized& first = all[0];
  Tensor stack = at::empty({std::ssize(all), first.rows, first.columns}, first.codes.options().dtype(dtype));
  GpuGroupKernels(backend).widen(stack, all, {});
  return stack;
}

void multiply_each(const Backend& backend, std::span<const Multiplication> all) {
  // The first terms of all go together, and then the second ones.
  std::vector<std::vector<Step>> rounds;
  for (const Multiplication& sum : all) {
    if (sum.out.numel() == 0) continue;
    std::vector<Product> terms = in_cheapest_order(sum);
    if (terms.empty() && sum.into == Into::overwrite) sum.out.zero_();
    rounds.resize(std::max(rounds.size(), terms.size()));
    for (size_t i = 0; i < terms.size(); ++i)
      rounds[i].push_back({sum.out, std::move(terms[i]), sum.into == Into::add || i > 0});
  }
  for (const std::vector<Step>& round : rounds) {
    for (auto first = round.begin(); first != round.end();) {
      const auto end = std::find_if_not(first, round.end(), [&](const Step& step) { return step.goes_with(*first); });
      run_together(backend, {std::exchange(first, end), end});
    }
  }
}

}  // namespace burnish::gpu
