#include "ops/linear.h"

#include <algorithm>
#include <utility>

#include <c10/core/GradMode.h>

#include "ops/autograd.h"
#include "ops/dora.h"
#include "ops/fused_adapters.h"
#include "ops/pointwise.h"

namespace burnish {
namespace {

/// One use of some layers that read one input, outside autograd.
class Siblings {
 public:
  /// The input may be a factor of activations of `dtype`.
  Siblings(const Pass& pass, std::span<const Linear> linears, const Tensor& x_TI, DType dtype)
      : Siblings(pass, leased(linears), x_TI, dtype) {}

  std::vector<Tensor> forward() {
    std::vector<Multiplication> products;
    std::vector<Tensor> outputs;
    outputs.reserve(projections_.size());
    for (const Projection& projection : projections_)
      outputs.push_back(products.emplace_back(projection.start_forward()).out);
    adapters_.forward(products);
    kernels_.multiply_siblings(products);
    return outputs;
  }

  /// The input's gradient is a single sum.
  [[nodiscard]] Tensor backward(const std::vector<Tensor>& grads, bool input_wanted) const {
    const Tensor start_TI = adapters_.backward(grads, input_wanted);
    Multiplication sum{.out = start_TI, .into = start_TI.defined() ? Into::add : Into::overwrite};
    for (size_t i = 0; i < projections_.size(); ++i) {
      const auto [out, products, into] = projections_[i].start_backward(grads[i], input_wanted);
      if (into == Into::add && sum.into == Into::add) {
        sum.out.add_(out);
      } else if (into == Into::add || !sum.out.defined()) {
        sum.out = out;
        sum.into = into;
      }
      sum.products.insert(sum.products.end(), products.begin(), products.end());
    }
    if (input_wanted) kernels_.multiply(sum.out, sum.products, sum.into);
    return sum.out;
  }

 private:
  static std::vector<Linear> leased(std::span<const Linear> linears) {
    std::vector<Linear> each(linears.size());
    std::ranges::transform(linears, each.begin(), &Linear::as_leased);
    return each;
  }

  /// The fused adapters are taken out of `rest`.
  Siblings(const Pass& pass, std::vector<Linear>&& rest, const Tensor& x_TI, DType dtype)
      : kernels_(pass.kernels),
        adapters_(pass, rest, x_TI),
        projections_(Projection::of_each(kernels_, rest, x_TI, dtype, pass.layout.dropout_keys_T)) {}

  const Kernels& kernels_;
  FusedAdapters adapters_;
  std::vector<Projection> projections_;
};

}  // namespace

Tensor Adapter::part_of_down(const Tensor& whole) const {
  return slice ? whole.unflatten(0, {slice->experts, -1}).select(0, slice->expert) : whole;
}

Tensor Adapter::part_of_up(const Tensor& whole) const {
  if (!slice) return whole;
  return whole.view({whole.size(0), -1, slice->experts})
      .narrow(0, slice->first_output, slice->outputs)
      .select(2, slice->expert);
}

std::vector<Weight> Linear::folded_weights() const {
  std::vector weights = {weight};
  for (const std::optional<Adapter>& one : {adapter, beneath}) {
    if (one) weights.insert(weights.end(), {one->down, one->up, one->magnitude});
  }
  std::erase(weights, Weight());
  return weights;
}

Linear Linear::as_leased() const {
  return (adapter || beneath) && weight.holds_adapter() ? Linear{weight, bias, transposed} : *this;
}

Linear Linear::slice(const ExpertSlice& part) const {
  Linear result = Linear{weight.slice(part), bias ? bias.slice(part) : Weight(), transposed, adapter}.as_leased();
  if (result.adapter) result.adapter->slice = part;
  return result;
}

Projection::Projection(const Kernels& kernels, const Linear& linear, const Tensor& x_TI, DType dtype,
                       const Tensor& dropout_keys_T)
    : Projection(std::move(of_each(kernels, {&linear, 1}, x_TI, dtype, dropout_keys_T)[0])) {}

std::vector<Projection> Projection::of_each(const Kernels& kernels, std::span<const Linear> linears, const Tensor& x_TI,
                                            DType dtype, const Tensor& dropout_keys_T) {
  const Tensor factor_TI = kernels.as_factor(x_TI);
  std::vector<Projection> each;
  each.reserve(linears.size());
  std::vector<Multiplication> downs;
  for (const Linear& linear : linears) {
    Projection& one = each.emplace_back(Projection(kernels, linear));
    one.x_TI_ = factor_TI;
    one.dtype_ = dtype;
    one.dropout_keys_T_ = dropout_keys_T;
    if (linear.adapter)
      one.low_TR_ = downs.emplace_back(one.into_new({{one.dropped(factor_TI), Matrix(one.adapter_down()).t()}})).out;
  }
  kernels.multiply_siblings(downs);
  for (const Projection& one : each) {
    if (one.linear_.adapter) kernels.scale(one.low_TR_, one.linear_.adapter->scale);
  }
  return each;
}

Multiplication Projection::start_forward() const {
  std::vector<Product> products = {{x_TI_, outputs_by_inputs().t()}};
  if (const std::optional<Adapter>& beneath = linear_.beneath)
    products.push_back(through_beneath(x_TI_, beneath->down.matrix().t(), beneath->up.matrix().t()));
  if (linear_.adapter) products.push_back({low_TR_, Matrix(adapter_up()).t()});
  Multiplication rest = into_new(std::move(products));
  if (linear_.bias) {
    rest.out.copy_(linear_.bias.value());
    rest.into = Into::add;
  }
  return rest;
}

Multiplication Projection::start_backward(Tensor grad_TO, bool input_wanted) const {
  const auto& [weight, bias, transposed, adapter, beneath] = linear_;
  // Several products read it.
  if (linear_.trained()) grad_TO = kernels_.as_factor(grad_TO);
  if (weight.trained()) {
    kernels_.multiply(weight.gradient(), {transposed ? Product{x_TI_.t(), grad_TO} : Product{grad_TO.t(), x_TI_}},
                      Into::add);
  }
  if (bias.trained()) {
    const Tensor ones_T = at::ones({1, grad_TO.size(0)}, grad_TO.options());
    kernels_.multiply(bias.gradient().unsqueeze(0), {{ones_T, grad_TO}}, Into::add);
  }

  std::vector<Product> terms = {{grad_TO, outputs_by_inputs()}};
  if (beneath && input_wanted) terms.push_back(through_beneath(grad_TO, beneath->up.matrix(), beneath->down.matrix()));
  if (!adapter) return input_wanted ? into_new(std::move(terms)) : Multiplication();

  const Tensor grad_TR = product({{grad_TO, adapter_up()}});
  kernels_.scale(grad_TR, adapter->scale);
  if (adapter->up.trained()) {
    // Taken this way round, the product transposes the thin factor and not the wide one.
    const Tensor grad_RO = at::empty({low_TR_.size(1), grad_TO.size(1)}, adapter->up.gradient().options());
    kernels_.multiply(grad_RO, {{low_TR_.t(), grad_TO}}, Into::overwrite);
    adapter->part_of_up(adapter->up.gradient()).add_(grad_RO.t());
    kernels_.multiply(adapter->part_of_down(adapter->down.gradient()), {{grad_TR.t(), dropped(x_TI_)}}, Into::add);
  }
  if (!input_wanted) return {};

  const Product through_adapter{grad_TR, adapter_down()};
  if (drops()) return {dropped(product({through_adapter})), std::move(terms), Into::add};
  terms.push_back(through_adapter);
  return into_new(std::move(terms));
}

Multiplication Projection::into_new(std::vector<Product> products) const {
  return {at::empty({x_TI_.size(0), products[0].b.size(1)}, x_TI_.options().dtype(dtype_)), std::move(products)};
}

Tensor Projection::finish(const Multiplication& rest) const {
  if (rest.out.defined()) kernels_.multiply(rest.out, rest.products, rest.into);
  return rest.out;
}

Matrix Projection::outputs_by_inputs() const {
  return linear_.transposed ? linear_.weight.matrix().t() : linear_.weight.matrix();
}

Tensor Projection::adapter_down() const { return linear_.adapter->part_of_down(linear_.adapter->down.value()); }

Tensor Projection::adapter_up() const { return linear_.adapter->part_of_up(linear_.adapter->up.value()).contiguous(); }

Product Projection::through_beneath(const Tensor& x, Matrix first, Matrix second) const {
  const Tensor low_TR = product({{x, std::move(first)}});
  kernels_.scale(low_TR, linear_.beneath->scale);
  return {low_TR, std::move(second)};
}

bool Projection::drops() const { return dropout_keys_T_.defined() && linear_.adapter->dropout.rate > 0; }

Tensor Projection::dropped(const Tensor& x_TI) const {
  return drops() ? kernels_.drop(x_TI, dropout_keys_T_, linear_.adapter->dropout) : x_TI;
}

Tensor project(const Pass& pass, const Linear& linear, const Tensor& x_TI) {
  return project_each(pass, {&linear, 1}, x_TI)[0];
}

std::vector<Tensor> project_each(const Pass& pass, std::span<const Linear> linears, const Tensor& x_TI) {
  if (std::ranges::any_of(linears, is_decomposed)) {
    std::vector<Tensor> each(linears.size());
    std::ranges::transform(linears, each.begin(), [&](const Linear& linear) {
      return is_decomposed(linear) ? project_decomposed(pass, linear, x_TI) : project(pass, linear, x_TI);
    });
    return each;
  }
  Siblings layers(pass, linears, detached(x_TI), x_TI.scalar_type());
  std::vector<Tensor> outputs = layers.forward();
  return record_each(std::move(outputs), {x_TI}, std::ranges::any_of(linears, &Linear::trained),
                     [layers = std::move(layers), wanted = x_TI.requires_grad()](const std::vector<Tensor>& grads) {
                       return std::vector{layers.backward(grads, wanted)};
                     });
}

Tensor project_gated(const Pass& pass, std::span<const Linear, 2> gate_and_up, Activation activation,
                     const Linear& down, const Tensor& x_TI) {
  if (is_decomposed(down) || std::ranges::any_of(gate_and_up, is_decomposed)) {
    const std::vector<Tensor> both_TF = project_each(pass, gate_and_up, x_TI);
    return project(pass, down, glu(pass, activation, both_TF[0], both_TF[1]));
  }
  const bool input_wanted = x_TI.requires_grad();
  const bool hidden_wanted =
      c10::GradMode::is_enabled() && (input_wanted || std::ranges::any_of(gate_and_up, &Linear::trained));
  std::optional<Siblings> first(std::in_place, pass, gate_and_up, detached(x_TI), x_TI.scalar_type());
  std::vector<Tensor> wide_TF = first->forward();
  Gated gated = pass.kernels.glu_as_factors(wide_TF[0], wide_TF[1], activation, hidden_wanted);
  wide_TF.clear();
  if (!hidden_wanted) first.reset();
  std::optional<Siblings> last(std::in_place, pass, std::span(&down, 1), std::exchange(gated.hidden, {}),
                               x_TI.scalar_type());
  const Tensor y_TO = last->forward()[0];
  // Each step lets go of what it kept before the next one makes more.
  auto backward = [&pass, activation, input_wanted, first = std::move(first), gated = std::move(gated),
                   last = std::move(last)](const Tensor& grad_TO) mutable {
    Tensor grad_TF = last->backward({grad_TO}, first.has_value());
    last.reset();
    if (!first) return std::vector<Tensor>();
    const auto [grad_gate_TF, grad_up_TF] = pass.kernels.glu_backward(grad_TF, gated.gate, gated.up, activation);
    grad_TF.reset();
    gated = {};
    return std::vector{first->backward({grad_gate_TF, grad_up_TF}, input_wanted)};
  };
  return record(y_TO, {x_TI}, hidden_wanted || down.trained(), std::move(backward));
}

}  // namespace burnish
