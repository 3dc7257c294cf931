#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/cost.h"
#include "ops/linear.h"
#include "ops/token_rows.h"

namespace burnish {

/// What goes from one block to the next: the hidden states and, with a balance loss, the routers' statistics so far.
/// In an encoder-decoder's decoder, the encoder's output comes second.
using Activations = std::vector<Tensor>;

/// A pure function of its weights, its input and the pass. It knows nothing of ranks, devices or storage formats.
///
/// The first block takes no input. The last gives a table of scores (ops/scores.h) for the layout's scored positions,
/// or their logits when the layout has no targets. With a balance loss, each row's comes second.
class Block {
 public:
  virtual ~Block() = default;

  [[nodiscard]] virtual Activations forward(const Pass& pass, const Activations& input) const = 0;

  [[nodiscard]] virtual BlockCost cost() const = 0;

  /// What must be leased while it runs, forward or backward.
  std::vector<Weight> weights;
};

/// A weight, and what it starts as when no adapter file has it.
struct Parameter {
  enum class Start { checkpoint, zeros, uniform, normal };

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
struct ModelTensor {
  std::string name;
  Weight weight;
  std::optional<Adapter> adapter;
  /// Whether up x down is the transpose of the weight.
  bool transposed = false;
  TokenRows token_rows;
};

struct Model {
  std::vector<std::unique_ptr<Block>> blocks;
  /// Each weight once, under the name that it is saved by.
  std::vector<Parameter> parameters;
  std::vector<ModelTensor> tensors;
  /// The weight of the routers' balance loss; 0 when there is none.
  double balance_weight = 0;
  /// What the user should be told about how the tuning applies to this model.
  std::vector<std::string> notes;
};

}  // namespace burnish
