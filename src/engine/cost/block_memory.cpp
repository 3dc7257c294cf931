// Each figure counts the tensors that are alive at an op's fullest moment. `./dev plans` holds them to real runs.

#include "engine/cost/block_memory.h"

#include <algorithm>
#include <cmath>

#include "ops/log_probs.h"

namespace burnish {
namespace {

constexpr double fp32 = 4;

struct Scratch {
  double forward = 0;
  double backward = 0;
};

/// Beside the queries, keys, values and output, and their gradients.
Scratch attention_scratch(const ModelCost& model, const PricedBlock& block, const BatchShape& shape) {
  if (model.arithmetic == Arithmetic::cpu) return {};
  const auto heads = static_cast<double>(block.attention.heads);
  const auto head_width = static_cast<double>(block.attention.head_width);
  const double kv = static_cast<double>(block.attention.kv_heads) * head_width;
  const double rows = shape.rows(block.rows);
  if (model.has_flash(block)) {
    const double keys = std::max(shape.keys, shape.side);
    const double gathered = keys > rows ? 2 * keys * kv * model.number : 0;
    // Its backward pass sums the queries' gradient in fp32, and has those of keys and values for each head.
    const double own = model.device.is_cuda() ? heads * head_width * (rows * fp32 + 2 * keys * model.number) : 0;
    return {gathered, 2 * gathered + own};
  }
  const double queries = shape.longest;
  const double tile = heads * std::min(queries, 128.0) * shape.longest * fp32;
  const double repeated = heads * shape.longest * head_width * fp32;
  const double masks = block.attention.drops ? 4 * tile : 0;
  return {3 * tile + masks + 2 * repeated, 4 * tile + masks + 6 * repeated};
}

/// With the layer's own input and output, but not its graph.
Scratch feed_forward_scratch(const ModelCost& model, const PricedBlock& block, const BatchShape& shape) {
  const BlockCost::FeedForward& part = block.feed_forward;
  const double row = shape.rows(block.rows) * model.number;
  const auto hidden = static_cast<double>(part.hidden);
  // A plain formula makes a tensor of each of its terms.
  const double terms = model.arithmetic == Arithmetic::plain ? 3 * hidden : 0;
  const double dropped = block.adapters_drop ? hidden : 0;
  if (part.experts == 1) {
    return {row * (4 * model.width + static_cast<double>(part.saved) + dropped + terms / 3),
            row * (2 * model.width + 2 * hidden + terms)};
  }
  const auto choices = static_cast<double>(part.choices);
  if (block.stacks) {
    const double masked = block.adapters_drop ? 2 * model.width : 0;
    return {row * (4 * model.width + choices * (model.width + 3 * hidden + masked / 2)),
            row * (3 * model.width + choices * (model.width + 2 * hidden + masked))};
  }
  const double at_once = block.bundle * choices;
  return {row * ((4 + choices) * model.width + at_once * (2 * model.width + 3 * hidden)),
          row * ((3 + choices) * model.width + at_once * (model.width + 2 * hidden + terms))};
}

/// The bytes of a row's small tensors: its token and position, a norm's scales, and a router's choices.
double bookkeeping(const PricedBlock& block) {
  constexpr double index = 8;
  const BlockCost::FeedForward& part = block.feed_forward;
  const double routing =
      part.experts > 1 ? 4 * index * static_cast<double>(part.choices) + fp32 * static_cast<double>(part.experts) : 0;
  return 3 * index + routing;
}

double tile_bytes(const ModelCost& model, const PricedBlock& head, double rows) {
  if (rows == 0) return 0;
  const auto tiles =
      static_cast<double>(logit_tiles(std::llround(std::ceil(rows)), head.logits, tile_logits_on(model.device)));
  return rows / tiles * static_cast<double>(head.logits) *
         ((model.arithmetic == Arithmetic::plain ? 5 * fp32 : model.number) + (head.caps_logits ? model.number : 0));
}

}  // namespace

BlockMemory::BlockMemory(const ModelCost& model, const PricedBlock& block, const BatchShape& shape) {
  const double rows = shape.rows(block.rows);
  const double state = (block.rows == BlockCost::Rows::source ? shape.side : shape.tokens) * model.width * model.number;
  input = block.work > 0 ? state : 0;
  graph = (rows * (static_cast<double>(block.saved) + block.adapter_saved) +
           shape.side * static_cast<double>(block.saved_of_source)) *
              model.number +
          rows * bookkeeping(block);
  if (block.work == 0) {
    forward = backward = 2 * state;
  } else if (block.logits > 0) {
    graph += input;
    const double tile = tile_bytes(model, block, rows) + block.widened_at_once;
    forward = input + 2 * rows * model.width * model.number + tile;
    backward = std::max(tile, 2 * state);
  } else {
    const Scratch attention = attention_scratch(model, block, shape);
    const Scratch feed_forward = feed_forward_scratch(model, block, shape);
    const double hidden_states = rows * static_cast<double>(block.feed_forward.saved) * model.number;
    // Only attention's own tensors have gradients of their size.
    const double in_attention =
        graph - hidden_states - rows * (block.adapter_saved * model.number + bookkeeping(block));
    forward = std::max(feed_forward.forward + block.widened_at_once, in_attention - state + attention.forward);
    // Attention is differentiated after the feed-forward's part of the graph has gone.
    backward = std::max(feed_forward.backward + block.widened_at_once,
                        in_attention - 2 * state + attention.backward - hidden_states);
  }
}

}  // namespace burnish
