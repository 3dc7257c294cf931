#include "engine/walk.h"

#include <algorithm>
#include <deque>
#include <utility>

#include <c10/core/GradMode.h>

#include "engine/relay.h"
#include "ops/autograd.h"
#include "store/tour.h"

namespace burnish {
namespace {

/// The same values with no history, so that each block has a graph of its own.
Activations as_leaves(const Activations& activations, at::Device device, bool need_gradients) {
  Activations leaves;
  for (const Tensor& x : activations) {
    leaves.push_back(x.defined() ? x.detach().to(device).requires_grad_(need_gradients && x.is_floating_point()) : x);
  }
  return leaves;
}

Activations gradients_of(const Activations& leaves) {
  Activations gradients;
  for (const Tensor& leaf : leaves) gradients.push_back(leaf.grad());
  return gradients;
}

size_t first_trained_block(const Model& model) {
  const auto trains = [](const auto& block) { return std::ranges::any_of(block->weights, &Weight::trained); };
  return std::ranges::find_if(model.blocks, trains) - model.blocks.begin();
}

/// This rank's blocks, and its links to the stages on either side.
struct Stage {
  explicit Stage(const Policy& policy)
      : blocks(policy.model().blocks),
        device(policy.placement().device),
        group(policy.placement().ranks.stages),
        first(policy.stages().first_block(group.rank())),
        end(policy.stages().end_block(group.rank())),
        before(group, group.rank() - 1, device),
        after(group, group.rank() + 1, device) {}

  [[nodiscard]] bool is_last() const { return end == blocks.size(); }
  [[nodiscard]] Activations input() const { return first == 0 ? Activations() : before.receive(); }

  const std::vector<std::unique_ptr<Block>>& blocks;
  at::Device device;
  Group group;
  size_t first;
  size_t end;
  Relay before;
  Relay after;
};

/// One stage's part in a training step.
class TrainingWalk {
 public:
  using TakeLoss = std::function<Tensor(size_t, const Activations&)>;

  TrainingWalk(Policy& policy, const Passes& passes, const Keeping& keeping, const TakeLoss& loss)
      : stage_(policy),
        passes_(passes),
        keeping_(keeping),
        loss_(loss),
        first_trained_(first_trained_block(policy.model())),
        moves_(one_forward_one_backward(stage_.group.rank(), stage_.group.size(), passes.count)),
        tour_(policy.store(), leases()) {}

  void run() {
    for (const Move& move : moves_) {
      if (move.backward) {
        backward(flights_.front(), blocks_of(move));
        flights_.pop_front();
      } else {
        forward(flights_.emplace_back(Flight{move.micro_batch, passes_.make(move.micro_batch)}), blocks_of(move));
      }
    }
    stage_.before.flush();
    stage_.after.flush();
  }

 private:
  struct Visit {
    Activations input;
    /// Empty when the block is to run again.
    Activations output;
  };
  /// A micro-batch between its two passes.
  struct Flight {
    size_t index;
    std::optional<Pass> pass;
    std::vector<Visit> visits;
  };

  /// The model's last block first runs in the backward pass, so that one lease serves both of its passes.
  [[nodiscard]] std::vector<size_t> blocks_of(const Move& move) const {
    std::vector<size_t> order;
    for (size_t i = stage_.first; i < stage_.end; ++i) {
      if (move.backward ? i >= first_trained_ : i + 1 < stage_.blocks.size()) order.push_back(i);
    }
    if (move.backward) std::ranges::reverse(order);
    return order;
  }

  [[nodiscard]] std::vector<Lease> leases() const {
    std::vector<Lease> all;
    for (const Move& move : moves_) {
      for (const size_t i : blocks_of(move)) {
        all.push_back({stage_.blocks[i]->weights, move.backward ? Purpose::backward : Purpose::forward});
      }
    }
    return all;
  }

  void forward(Flight& flight, const std::vector<size_t>& order) {
    if (!flight.pass) return tour_.idle(order.size());
    const Layout& layout = flight.pass->layout;
    const int64_t tokens = layout.tokens_T.size(0) + (layout.source ? layout.source->tokens_T.size(0) : 0);
    const size_t first_kept = stage_.first + keeping_.recomputed(tokens);
    flight.visits.resize(stage_.blocks.size());
    Activations x = stage_.input();
    for (const size_t i : order) {
      tour_.next([&] {
        const bool keeps_graph = i >= first_kept && i >= first_trained_;
        const c10::AutoGradMode graph(keeps_graph);
        const Activations input = as_leaves(x, stage_.device, keeps_graph && i > first_trained_);
        x = stage_.blocks[i]->forward(*flight.pass, input);
        if (keeps_graph) {
          flight.visits[i] = {input, x};
        } else if (i >= first_trained_) {
          flight.visits[i].input = keeping_.on_host ? as_leaves(input, at::kCPU, false) : input;
        }
      });
    }
    if (stage_.is_last()) {
      flight.visits.back().input = x;
    } else {
      stage_.after.send(x);
    }
  }

  /// The loss is small, and has a graph of its own on the host.
  [[nodiscard]] Activations differentiate_loss(size_t index, const Activations& output) const {
    const Activations leaves = as_leaves(output, at::kCPU, true);
    loss_(index, leaves).backward();
    return as_leaves(gradients_of(leaves), stage_.device, false);
  }

  void backward(Flight& flight, const std::vector<size_t>& order) {
    if (!flight.pass || order.empty()) return tour_.idle(order.size());
    Activations gradients = stage_.is_last() ? Activations() : stage_.after.receive();
    for (const size_t i : order) {
      tour_.next([&] {
        auto [input, output] = std::move(flight.visits[i]);
        if (output.empty()) {
          input = as_leaves(input, stage_.device, i > first_trained_);
          output = stage_.blocks[i]->forward(*flight.pass, input);
        }
        if (i + 1 == stage_.blocks.size()) gradients = differentiate_loss(flight.index, output);
        backpropagate(output, gradients);
        gradients = gradients_of(input);
      });
    }
    if (stage_.first > first_trained_) stage_.before.send(gradients);
  }

  Stage stage_;
  const Passes& passes_;
  const Keeping& keeping_;
  const TakeLoss& loss_;
  /// No gradient goes further back than this block.
  size_t first_trained_;
  std::vector<Move> moves_;
  Tour tour_;
  /// Graphs refer to their pass, so it must not move.
  std::deque<Flight> flights_;
};

}  // namespace

void walk_forward(Policy& policy, const Passes& passes, const std::function<void(size_t, const Activations&)>& take) {
  const c10::NoGradGuard no_graph;
  Stage stage(policy);
  std::vector<Lease> leases;
  for (size_t index = 0; index < passes.count; ++index) {
    for (size_t i = stage.first; i < stage.end; ++i) leases.push_back({stage.blocks[i]->weights});
  }
  Tour tour(policy.store(), std::move(leases));

  for (size_t index = 0; index < passes.count; ++index) {
    const std::optional<Pass> pass = passes.make(index);
    if (!pass) {
      tour.idle(stage.end - stage.first);
      continue;
    }
    Activations x = stage.input();
    for (size_t i = stage.first; i < stage.end; ++i) tour.next([&] { x = stage.blocks[i]->forward(*pass, x); });
    if (stage.is_last()) {
      take(index, x);
    } else {
      stage.after.send(x);
    }
  }
  stage.after.flush();
}

void walk_forward_backward(Policy& policy, const Passes& passes, const Keeping& keeping,
                           const std::function<Tensor(size_t, const Activations&)>& loss) {
  TrainingWalk(policy, passes, keeping, loss).run();
}

}  // namespace burnish
