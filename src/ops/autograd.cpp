#include "ops/autograd.h"

#include <algorithm>
#include <utility>

#include <c10/core/AutogradState.h>
#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>

namespace burnish {
namespace {

using torch::autograd::AutogradContext;

struct Recording : torch::CustomClassHolder {
  std::vector<Tensor> outputs;
  JointBackward backward;
  size_t input_count = 0;
};

struct RecordedOp : torch::autograd::Function<RecordedOp> {
  static std::vector<Tensor> forward(AutogradContext* context, at::TensorList /*inputs*/,
                                     const c10::intrusive_ptr<Recording>& recording) {
    context->saved_data["recording"] = c10::IValue::make_capsule(recording);
    // An alias takes the history, so that a backward function which holds an output makes no cycle.
    std::vector<Tensor> aliases = std::exchange(recording->outputs, {});
    for (Tensor& output : aliases) output = output.detach();
    return aliases;
  }

  static std::vector<Tensor> backward(AutogradContext* context, std::vector<Tensor> grads) {
    const auto capsule = context->saved_data.at("recording").toCapsule();
    auto& recording = static_cast<Recording&>(*capsule);
    for (Tensor& grad : grads) grad = grad.contiguous();
    // Taking the function out frees what it saved now, and not with the whole graph.
    std::vector<Tensor> gradients = std::exchange(recording.backward, {})(grads);
    gradients.resize(recording.input_count + 1);
    return gradients;
  }
};

}  // namespace

Tensor record(const Tensor& output, std::vector<Tensor> inputs, bool trains_weights, Backward backward) {
  if (!at::GradMode::is_enabled()) return output;
  auto joint = [backward = std::move(backward)](const std::vector<Tensor>& grads) { return backward(grads[0]); };
  return record_each({output}, std::move(inputs), trains_weights, std::move(joint))[0];
}

std::vector<Tensor> record_each(std::vector<Tensor> outputs, std::vector<Tensor> inputs, bool trains_weights,
                                JointBackward backward) {
  const bool inputs_need_it = std::ranges::any_of(inputs, [](const Tensor& input) { return input.requires_grad(); });
  if (!at::GradMode::is_enabled() || !(inputs_need_it || trains_weights)) return outputs;
  // Autograd cannot see weights, so an empty leaf stands in for them.
  if (!inputs_need_it) inputs.push_back(at::empty({0}, outputs[0].options()).requires_grad_());

  const auto recording = c10::make_intrusive<Recording>();
  recording->outputs = std::move(outputs);
  recording->backward = std::move(backward);
  recording->input_count = inputs.size();
  return RecordedOp::apply(at::TensorList(inputs), recording);
}

void backpropagate(const std::vector<Tensor>& outputs, const std::vector<Tensor>& gradients) {
  std::vector<Tensor> roots;
  std::vector<Tensor> seeds;
  for (size_t i = 0; i < std::min(outputs.size(), gradients.size()); ++i) {
    if (!gradients[i].defined() || !outputs[i].defined() || !outputs[i].requires_grad()) continue;
    roots.push_back(outputs[i]);
    seeds.push_back(gradients[i]);
  }
  // Backward functions use leases, which belong to this thread. Autograd would run them on one of the device's.
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
  if (roots.empty()) return;
  try {
    torch::autograd::backward(roots, seeds);
  } catch (...) {
    // The tasks that autograd had queued hold part of the graph until its next run discards them.
    const c10::AutoGradMode graph(true);
    at::zeros({}).requires_grad_().neg().backward();
    throw;
  }
}

std::vector<Tensor> InnerGraph::begin(std::vector<Tensor> inputs) const {
  return record_each(std::move(inputs), {}, true, [gradients = gradients_](const std::vector<Tensor>& grads) {
    *gradients = grads;
    return std::vector<Tensor>();
  });
}

Tensor InnerGraph::end(const Tensor& output) {
  root_ = record(at::empty({0}, output.options()), {output}, false,
                 [gradients = gradients_](const Tensor&) { return std::exchange(*gradients, {}); });
  return detached(output);
}

std::vector<Tensor> InnerGraph::backward(const Tensor& grad) {
  *gradients_ = {grad};
  const Tensor root = std::exchange(root_, {});
  backpropagate({root}, {root.detach()});
  return std::exchange(*gradients_, {});
}

}  // namespace burnish
