#pragma once

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "ops/pass.h"
#include "ops/weight.h"

namespace burnish {

/// LoRA (Hu et al., 2021): adds scale * up(down(dropout(x))) to a layer's output.
struct Adapter {
  Weight down;
  Weight up;
  double scale = 1;
  Dropout dropout;
  /// PEFT keeps the adapters of all of a layer's experts in one pair of matrices. This is one expert's part of them.
  std::optional<ExpertSlice> slice;
  /// DoRA (Liu et al., 2024): the length of each output's row of the adapted matrix.
  Weight magnitude;

  /// This layer's view of the value or the gradient of `down`, and of `up`. The second may have any strides.
  [[nodiscard]] Tensor part_of_down(const Tensor& whole) const;
  [[nodiscard]] Tensor part_of_up(const Tensor& whole) const;
};

struct Linear {
  /// Outputs by inputs, unless `transposed`.
  Weight weight;
  Weight bias;
  /// GPT-2 stores inputs by outputs.
  bool transposed = false;
  std::optional<Adapter> adapter;
  /// A frozen adapter that counts as a part of the weight: an earlier one, or the negative of PiSSA's start.
  std::optional<Adapter> beneath;

  [[nodiscard]] bool trained() const { return weight.trained() || bias.trained() || adapter; }
  [[nodiscard]] int64_t outputs() const { return weight.spec().shape.end()[transposed ? -1 : -2]; }
  [[nodiscard]] int64_t inputs() const { return weight.spec().shape.end()[transposed ? -2 : -1]; }
  /// Whether folded_matrix would save work, where the weight has this value.
  [[nodiscard]] bool gains_by_folding(const Matrix& value) const { return adapter || beneath || value.quantized(); }
  /// Those that folded_matrix reads.
  [[nodiscard]] std::vector<Weight> folded_weights() const;
  /// Itself, but without the adapters that its leased weight already holds.
  [[nodiscard]] Linear as_leased() const;
  /// One expert's layer, of one whose weights are stacks.
  [[nodiscard]] Linear slice(const ExpertSlice& part) const;
};

Tensor project(const Pass& pass, const Linear& linear, const Tensor& x_TI);

/// The same for layers that read one input. Their products run together, and the input's gradient is a single sum.
std::vector<Tensor> project_each(const Pass& pass, std::span<const Linear> linears, const Tensor& x_TI);

/// down(activation(gate(x)) * up(x)), for SiLU and the tanh form of GELU. As one op, it has what lies between its
/// products only as their factors.
Tensor project_gated(const Pass& pass, std::span<const Linear, 2> gate_and_up, Activation activation,
                     const Linear& down, const Tensor& x_TI);

/// The layer's matrix or stack, dense and with its adapters folded in, for passes without gradients or dropout. It is
/// outputs by inputs.
Tensor folded_matrix(const Kernels& kernels, const Linear& linear, DType dtype);

/// The length of each output's row of that matrix before DoRA's magnitude applies, in fp32.
Tensor row_norms(const Kernels& kernels, const Linear& linear, DType dtype);

/// One use of a linear layer, outside autograd, for ops that run it a tile at a time. It takes no DoRA.
class Projection {
 public:
  /// The input may be a factor of activations of `dtype`. The dropout keys are those of its rows.
  Projection(const Kernels& kernels, const Linear& linear, const Tensor& x_TI, DType dtype,
             const Tensor& dropout_keys_T);
  /// One for each of some layers that read one input.
  static std::vector<Projection> of_each(const Kernels& kernels, std::span<const Linear> linears, const Tensor& x_TI,
                                         DType dtype, const Tensor& dropout_keys_T);

  [[nodiscard]] Tensor forward() const { return finish(start_forward()); }
  /// Adds the gradients of the trained weights, and returns that of the input if it is wanted.
  [[nodiscard]] Tensor backward(const Tensor& grad_TO, bool input_wanted) const {
    return finish(start_backward(grad_TO, input_wanted));
  }

  /// The same two, less their large product, which is left for Kernels::multiply_each. The result is its `out`, which
  /// is undefined for a gradient that is not wanted.
  [[nodiscard]] Multiplication start_forward() const;
  [[nodiscard]] Multiplication start_backward(Tensor grad_TO, bool input_wanted) const;

 private:
  Projection(const Kernels& kernels, Linear linear) : kernels_(kernels), linear_(std::move(linear)) {}

  [[nodiscard]] Multiplication into_new(std::vector<Product> products) const;
  [[nodiscard]] Tensor finish(const Multiplication& rest) const;
  [[nodiscard]] Tensor product(std::vector<Product> products) const { return finish(into_new(std::move(products))); }
  [[nodiscard]] Matrix outputs_by_inputs() const;
  [[nodiscard]] Tensor adapter_down() const;
  [[nodiscard]] Tensor adapter_up() const;
  /// The term of the adapter beneath: `x` times `first`, scaled, and left to be multiplied by `second`.
  [[nodiscard]] Product through_beneath(const Tensor& x, Matrix first, Matrix second) const;
  [[nodiscard]] bool drops() const;
  [[nodiscard]] Tensor dropped(const Tensor& x_TI) const;

  const Kernels& kernels_;
  Linear linear_;
  /// As a factor.
  Tensor x_TI_;
  DType dtype_ = at::kFloat;
  Tensor dropout_keys_T_;
  /// The adapter's scaled hidden state.
  Tensor low_TR_;
};

}  // namespace burnish
