#pragma once

#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "ops/kernels/matrix.h"
#include "ops/kernels/recurrent.h"
#include "ops/kernels/settings.h"
#include "ops/rotation.h"
#include "ops/span_index.h"

namespace burnish {

/// The matrix product of `a` and `b`. Either may be a transposed view, and either may be stored in 16 bits.
/// `b` may be quantised.
struct Product {
  Tensor a;
  Matrix b;
};

enum class Into { overwrite, add };

/// The arguments of one call of Kernels::multiply.
struct Multiplication {
  Tensor out;
  std::vector<Product> products;
  Into into = Into::overwrite;
};

struct AttentionInputs {
  Tensor q_THK;
  Tensor k_LGK;
  Tensor v_LGK;
  std::span<const AttentionSpan> spans;
  AttentionSettings settings;
  /// Undefined when nothing is dropped.
  Tensor dropout_keys_T;
  /// Of the spans. Kernels that need it make it when it is null.
  const SpanIndex* index = nullptr;
  /// Whether the caller reads the log-sums, so that they must be tokens by heads.
  bool shows_log_sums = false;
  /// Whether the queries also see other keys than these. Each sees at least one here, and a span's have consecutive
  /// positions. The backward pass is given the output and the log-sums over all keys.
  bool is_partial = false;
  /// One for each span, or none. With them a CPU gives the bits that it would for whole segments.
  std::span<const SpanOrigin> origins = {};
};

struct Attended {
  Tensor out_THK;
  /// The log of each softmax's denominator, from which backward rebuilds the weights: tokens by heads, or in the order
  /// that a GPU's library wants back.
  Tensor log_sums;
};

struct AttentionGradients {
  Tensor q_THK;
  Tensor k_LGK;
  Tensor v_LGK;
};

/// What the head reports for each scored position.
struct TokenScores {
  Tensor log_probs_N;
  Tensor entropy_N;
  Tensor top_tokens_N;
  Tensor mean_logits_N;
  /// The log of the sum of the squared probabilities.
  Tensor collisions_N;
};

/// Of a student's distribution at each position, in fp32.
struct Divergences {
  Tensor divergence_N;
  Tensor entropy_N;
};

/// The residual stream after an addition, and its norm; or the gradients of those.
struct Residual {
  Tensor sum;
  Tensor normal;
};

/// A GLU's result, with the gate and the up that its backward pass needs.
struct Gated {
  Tensor hidden;
  Tensor gate;
  Tensor up;
};

/// Flat fp32 tensors of one size.
struct AdamWShard {
  Tensor weight;
  Tensor gradient;
  Tensor mean;
  Tensor variance;
  /// Whether the step's weight decay applies to it.
  bool decays = true;
};

class AdapterKernels;
class GroupKernels;

/// The arithmetic of the engine, with no autograd in it. Plain formulas in ATen run on any device, and have fast twins
/// for the CPU and for GPUs. Activations are contiguous. Optional tensors may be undefined.
/// A function that is not pure has a default, which a GPU replaces by one launch.
class Kernels {
 public:
  virtual ~Kernels() = default;

  /// These, or ones that are faster on few rows, and whose rounding may depend on how many there are.
  [[nodiscard]] virtual const Kernels& for_sampling() const { return *this; }

  /// Calls `work(i)` for each of some jobs that write to no common memory, perhaps several at once. List the longest
  /// first.
  virtual void run_jobs(int64_t count, const std::function<void(int64_t)>& work) const = 0;

  /// Writes or adds the sum of the products to `out`, whose rows are contiguous.
  virtual void multiply(const Tensor& out, const std::vector<Product>& products, Into into) const = 0;

  /// The same for several that write to no common memory, such as those of a layer's experts.
  virtual void multiply_each(std::span<const Multiplication> all) const {
    for (const auto& [out, products, into] : all) multiply(out, products, into);
  }
  /// How many experts, whose matrices have this many elements, should go through that together.
  [[nodiscard]] virtual int64_t experts_at_once(int64_t /*elements*/) const { return 1; }

  virtual void scale(const Tensor& x, double factor) const { x.mul_(factor); }

  /// `x` in the type that products round it to. It is for a tensor that only they and `drop` will read.
  [[nodiscard]] virtual Tensor as_factor(const Tensor& x) const { return x; }

  /// Null unless this device can run all of a layer's experts at once in this type, with no word from the host.
  [[nodiscard]] virtual const GroupKernels* for_groups(DType /*dtype*/) const { return nullptr; }

  /// Null unless this device gains by kernels of their own for adapters in this type.
  [[nodiscard]] virtual const AdapterKernels* for_adapters(DType /*dtype*/) const { return nullptr; }

  [[nodiscard]] virtual Tensor widen(const Quantized& packed, DType dtype) const { return packed.dense().to(dtype); }

  /// As multiply_each, for a few layers that read one input. Each fills a GPU alone, but a CPU's threads meet once for
  /// all.
  virtual void multiply_siblings(std::span<const Multiplication> all) const {
    for (const auto& [out, products, into] : all) multiply(out, products, into);
  }

  /// Normalises the last dimension. The bias is optional.
  [[nodiscard]] virtual Tensor normalize(const Tensor& x, const Tensor& gain, const Tensor& bias,
                                         NormSettings settings) const = 0;
  /// Returns the gradient of `x`, and adds that of the gain to the optional `gain_gradient`.
  [[nodiscard]] virtual Tensor normalize_backward(const Tensor& grad, const Tensor& x, const Tensor& gain,
                                                  NormSettings settings, const Tensor& gain_gradient) const = 0;

  /// Adds the optional `delta` to `x`, and normalises the sum.
  [[nodiscard]] virtual Residual add_normalize(const Tensor& x, const Tensor& delta, const Tensor& gain,
                                               const Tensor& bias, NormSettings settings) const;
  /// Returns the gradient of the sum, which is that of both its terms.
  [[nodiscard]] virtual Tensor add_normalize_backward(const Residual& grads, const Tensor& sum, const Tensor& gain,
                                                      NormSettings settings, const Tensor& gain_gradient) const;

  /// Normalises each head, and then rotates it.
  [[nodiscard]] virtual Tensor normalize_rotate(const Tensor& x_THK, const Tensor& gain, const Tensor& bias,
                                                NormSettings settings, const Rotation& rotation) const;
  /// Returns the gradient of `x_THK`, for a norm that is not trained.
  [[nodiscard]] virtual Tensor normalize_rotate_backward(const Tensor& grad_THK, const Tensor& x_THK,
                                                         const Tensor& gain, NormSettings settings,
                                                         const Rotation& rotation) const;

  /// Turns each pair of channels (j, j + J) by its angle, and keeps any from 2J on. The backward pass is the same with
  /// the sines negated.
  [[nodiscard]] virtual Tensor rotate(const Tensor& x_THK, const Tensor& cos_TJ, const Tensor& sin_TJ) const = 0;

  /// activation(gate) * up, for SiLU and the tanh form of GELU.
  [[nodiscard]] virtual Tensor glu(const Tensor& gate, const Tensor& up, Activation activation) const = 0;
  /// The same between two products, with all three tensors as factors. Without `for_backward`, it has only the result.
  [[nodiscard]] virtual Gated glu_as_factors(const Tensor& gate, const Tensor& up, Activation activation,
                                             bool for_backward) const;
  /// The gradients of `gate` and `up`, in their type.
  [[nodiscard]] virtual std::pair<Tensor, Tensor> glu_backward(const Tensor& grad, const Tensor& gate, const Tensor& up,
                                                               Activation activation) const = 0;

  /// Zeroes elements as dropout_hash.h says, and scales up the rest. It is its own backward pass.
  [[nodiscard]] virtual Tensor drop(const Tensor& x_TD, const Tensor& keys_T, Dropout dropout) const = 0;

  /// Attention over spans, in tiles: no matrix of all queries by all keys exists. Every query is in one span.
  [[nodiscard]] virtual Attended attend(const AttentionInputs& inputs) const = 0;
  [[nodiscard]] virtual AttentionGradients attend_backward(const Tensor& grad_THK, const AttentionInputs& inputs,
                                                           const Attended& attended) const = 0;
  /// The type in which `attend` reads a sampler's cache best, for activations of this type.
  [[nodiscard]] virtual DType cache_dtype(DType dtype) const { return dtype; }
  /// Whether attention of lone queries takes all it knows of the spans from the index's tensor of pages.
  [[nodiscard]] virtual bool decodes_from_index(int64_t /*head_width*/) const { return false; }
  /// Returns what does `work` again, from the same tensors and into the same. A GPU records it as a graph, and only
  /// then runs it.
  [[nodiscard]] virtual std::function<void()> capture(at::Device /*device*/, std::function<void()> work) const {
    return work;
  }

  [[nodiscard]] virtual Tensor convolve(const Convolution& inputs) const;
  [[nodiscard]] virtual ConvolutionGradients convolve_backward(const Tensor& grad_TC, const Convolution& inputs) const;

  /// Returns T by H by U, and updates the cache. By default it runs in chunks, as batched products.
  [[nodiscard]] virtual Tensor delta_rule(const DeltaRule& inputs) const;
  /// It makes the states again, so none is kept between the two passes.
  [[nodiscard]] virtual DeltaGradients delta_rule_backward(const Tensor& grad_THU, const DeltaRule& inputs) const;

  /// Scores a tile of logits, and uses it as scratch space. Given the optional gradient of the log-probs, it leaves
  /// the gradient of the logits there.
  virtual TokenScores score(const Tensor& logits_NV, const Tensor& targets_N, const Tensor& grad_N) const = 0;

  /// Compares a tile of logits with a teacher's, and uses both as scratch space. See Lesson for `beta`. Given the
  /// optional gradient of the divergences, it leaves that of the first logits there.
  [[nodiscard]] virtual Divergences diverge(const Tensor& logits_NV, const Tensor& teacher_NV, double beta,
                                            const Tensor& grad_N) const;

  /// Draws a token from each row, with that row's key. Each token has an exponential clock of its own, and the first to
  /// ring wins. So rounding in the logits changes the choice only at a near-tie, where a running sum over the
  /// vocabulary would shift every token after it.
  ///
  /// The optional fp32 `adjusted_SV` is drawn from in place of the logits, and is used as scratch space. The log-prob
  /// of a row that is not finite is NaN.
  [[nodiscard]] virtual std::vector<Choice> draw(const Tensor& logits_SV, const Tensor& adjusted_SV,
                                                 std::span<const RandomKey> keys, const DrawSettings& settings) const;

  /// Updates an fp32 weight and its two moments in place.
  virtual void adamw(const Tensor& weight, const Tensor& gradient, const Tensor& mean, const Tensor& variance,
                     const AdamWStep& step) const = 0;
  virtual void adamw_each(std::span<const AdamWShard> all, const AdamWStep& step) const;

  /// As an fp64 scalar on the tensor's device.
  [[nodiscard]] virtual Tensor sum_of_squares(const Tensor& x) const = 0;
  /// Of one tensor or more.
  [[nodiscard]] virtual Tensor sum_of_squares_of_all(std::span<const Tensor> all) const;
};

const Kernels& plain_kernels();

/// For fp32 activations on the CPU. Results do not depend on the number of threads, nor a row's on the other rows.
const Kernels& cpu_kernels();
/// The same, but products round their factors to bf16, all but attention's scores. Sums stay in fp32.
const Kernels& cpu_bf16_kernels();
/// Whether this processor multiplies in bf16. The variable BURNISH_NO_BF16 hides that it does.
bool cpu_has_bf16();

}  // namespace burnish
