#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "ops/tensor.h"

namespace burnish {

/// `x` without its history. Decoding has none, and would spend a part of its time on making aliases.
inline Tensor detached(const Tensor& x) { return x.requires_grad() ? x.detach() : x; }

/// From the gradient of an op's output to those of its inputs, in order; undefined for an input that needs none.
/// On the way, it adds the gradients of trained weights through their handles.
using Backward = std::function<std::vector<Tensor>(const Tensor& grad)>;

/// Joins an output that was computed from detached inputs to the autograd graph. `backward` may hold tensors and
/// weight handles, but never a weight's value. With `trains_weights` it runs even when no input needs a gradient.
Tensor record(const Tensor& output, std::vector<Tensor> inputs, bool trains_weights, Backward backward);

/// The same for an op with several outputs. One that takes no part in the loss has a gradient of zeros.
using JointBackward = std::function<std::vector<Tensor>(const std::vector<Tensor>& grads)>;
std::vector<Tensor> record_each(std::vector<Tensor> outputs, std::vector<Tensor> inputs, bool trains_weights,
                                JointBackward backward);

/// Runs the backward pass of one graph. Outputs that need no gradient, or are given none, take no part.
void backpropagate(const std::vector<Tensor>& outputs, const std::vector<Tensor>& gradients);

/// A graph inside one op, which that op's backward function runs. It keeps neither its inputs nor its output alive.
class InnerGraph {
 public:
  /// Returns the tensors to compute from.
  [[nodiscard]] std::vector<Tensor> begin(std::vector<Tensor> inputs) const;
  /// Returns the output without its history.
  [[nodiscard]] Tensor end(const Tensor& output);
  /// From the output's gradient to those of the inputs. It can be called once.
  [[nodiscard]] std::vector<Tensor> backward(const Tensor& grad);

 private:
  /// What enters the graph at its end, and then what leaves it at its start.
  std::shared_ptr<std::vector<Tensor>> gradients_ = std::make_shared<std::vector<Tensor>>();
  /// An empty tensor that has the graph as its history.
  Tensor root_;
};

}  // namespace burnish
