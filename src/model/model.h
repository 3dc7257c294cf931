#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ops/linear.h"
#include "ops/weight.h"

namespace burnish {

/// What goes from one block to the next, or the gradients of that. A block passes on what it does not use, and what a
/// model does not have is undefined.
struct Activations {
  Tensor hidden_TD;
  /// The hidden states of the side inputs.
  Tensor side_LD;
  /// With a balance loss, the routers' statistics so far.
  Tensor routing;
  /// An embedding of each token for each layer, side by side.
  Tensor layer_inputs;
  /// Keys beside values, for later layers that have none of their own: those with a window, and the others.
  Tensor shared_window_kv;
  Tensor shared_full_kv;

  /// From the last block: a table of scores (ops/scores.h) for the layout's scored positions, or their logits when the
  /// layout has no targets; and each row's balance loss.
  Tensor scores_NX;
  Tensor logits_NV;
  Tensor balance_S;

  /// For code that treats all alike.
  static constexpr std::array fields = {
      &Activations::hidden_TD,    &Activations::side_LD,          &Activations::routing,
      &Activations::layer_inputs, &Activations::shared_window_kv, &Activations::shared_full_kv,
      &Activations::scores_NX,    &Activations::logits_NV,        &Activations::balance_S};

  [[nodiscard]] std::vector<Tensor> list() const {
    std::vector<Tensor> tensors;
    tensors.reserve(fields.size());
    for (const auto field : fields) tensors.push_back(this->*field);
    return tensors;
  }

  static Activations from_list(const std::vector<Tensor>& tensors) {
    Activations all;
    for (size_t i = 0; i < fields.size(); ++i) all.*fields[i] = tensors.at(i);
    return all;
  }

  /// With `change` applied to each that is defined.
  template <class Change>
  [[nodiscard]] Activations map(const Change& change) const {
    Activations changed;
    for (const auto field : fields) {
      if ((this->*field).defined()) changed.*field = change(this->*field);
    }
    return changed;
  }
};

/// What a block keeps in a sampler's cache: for each token, or in a recurrent kind for each sequence.
struct CachedState {
  KvKind kind;
  /// In the type of the activations, and in fp32.
  int64_t numbers = 0;
  int64_t floats = 0;
  /// The layers of a kind that say so keep one copy between them.
  bool is_shared = false;

  auto operator<=>(const CachedState&) const = default;
};

/// A pure function of its weights, its input and the pass. It knows nothing of ranks, devices or storage formats.
/// The first block takes no input.
class Block {
 public:
  virtual ~Block() = default;

  [[nodiscard]] virtual Activations forward(const Pass& pass, const Activations& input) const = 0;

  [[nodiscard]] virtual std::vector<CachedState> state() const { return {}; }

  /// What must be leased while it runs, forward or backward.
  std::vector<Weight> weights;
  /// The multiply-adds of its linear layers for one row, less their adapters. Pipelines are cut by it, so that a model
  /// has the same stages with and without an adapter.
  int64_t work = 0;
};

/// A weight, and what it starts as when no adapter file has it.
struct Parameter {
  enum class Start {
    checkpoint,
    zeros,
    uniform,
    normal,
    /// The tensor `source` in the file of the adapter beneath.
    earlier_adapter,
    /// PiSSA's factor of the matrix `source`, and DoRA's lengths of its rows.
    principal,
    row_norms,
  };

  Weight weight;
  Start start = Start::checkpoint;
  /// Its name in the base model's checkpoint.
  std::string source;
  /// Of a normal start.
  double deviation = 1;
  /// With any, it starts as just these rows of its source.
  std::vector<int64_t> rows;
};

/// A tensor of the model as transformers has it, and what stands for it here. Tied tensors have the same weight.
/// That of a stack's member only names it, and is never leased.
struct ModelTensor {
  std::string name;
  Weight weight;
  std::optional<Adapter> adapter;
  /// Whether up x down is the transpose of the weight.
  bool transposed = false;
  TokenRows token_rows;
  std::optional<Adapter> beneath;
};

struct Model {
  std::vector<std::unique_ptr<Block>> blocks;
  /// Each weight once, under the name that it is saved by.
  std::vector<Parameter> parameters;
  std::vector<ModelTensor> tensors;
  /// The layers and stacks whose weights are no one else's, so that a sampler may fold their adapters into them.
  std::vector<Linear> linears;
  /// Of each layer that has any.
  int64_t experts = 0;
  /// The weight of the routers' balance loss; 0 when there is none.
  double balance_weight = 0;
  /// Whether a pass with dropout keys draws anything from them.
  bool drops = false;
  /// What the user should be told about how the tuning applies to this model.
  std::vector<std::string> notes;
};

}  // namespace burnish
