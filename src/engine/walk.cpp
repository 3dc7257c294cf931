#include "engine/walk.h"

#include <algorithm>
#include <deque>
#include <utility>

#include <ATen/core/LegacyTypeDispatch.h>
#include <c10/core/GradMode.h>
#include <c10/util/ScopeExit.h>

#include "engine/group_communicator.h"
#include "engine/pipeline_link.h"
#include "ops/autograd.h"
#include "ops/parallel/shared_rows.h"
#include "ops/transfers.h"
#include "store/lease_schedule.h"

namespace burnish {
namespace {

/// The same values with no history, so that each block has a graph of its own.
Activations as_leaves(const Activations& activations, at::Device device, bool need_gradients) {
  return activations.map([&](const Tensor& x) {
    // The host need not wait for a copy to the device.
    return x.detach()
        .to(device, x.scalar_type(), /*non_blocking=*/!device.is_cpu())
        .requires_grad_(need_gradients && x.is_floating_point());
  });
}

Activations gradients_of(const Activations& leaves) {
  return leaves.map([](const Tensor& leaf) { return leaf.grad(); });
}

/// The head's output, with the scores of all the ranks that share the pass.
Activations with_all_scores(const Pass& pass, Activations output) {
  output.scores_NX = gather_scored(pass, output.scores_NX);
  return output;
}

/// This rank's blocks, its links to the stages on either side, and the tensors that are passing through.
class Stage {
 public:
  Stage(const Policy& policy, const Passes& passes, std::function<void()> make_room)
      : blocks(policy.model().blocks),
        device(policy.placement().device),
        group(policy.placement().ranks.stages),
        first(policy.stages().first_block(group.rank())),
        end(policy.stages().end_block(group.rank())),
        before(policy.placement().ranks.back, policy.placement().ranks.onward, group.rank() - 1, device),
        after(policy.placement().ranks.onward, policy.placement().ranks.back, group.rank() + 1, device),
        make_room_(std::move(make_room)) {
    if (passes.are_shared) context_ = std::make_unique<GroupCommunicator>(policy.placement().ranks.context);
    if (policy.divides_experts()) experts_ = std::make_unique<GroupCommunicator>(policy.placement().ranks.experts);
  }

  [[nodiscard]] bool is_last() const { return end == blocks.size(); }

  /// Does nothing once memory has run out.
  void attempt(const std::function<void()>& work) {
    if (!is_starved_ && !completes(work)) starve();
  }

  void starve() {
    is_starved_ = true;
    carried = {};
    make_room_();
    for (GroupCommunicator* ranks : {context_.get(), experts_.get()}) {
      if (ranks != nullptr) ranks->give_up();
    }
  }

  /// Ends the walk, and returns whether memory sufficed.
  bool finish() {
    before.flush();
    after.flush();
    for (GroupCommunicator* ranks : {context_.get(), experts_.get()}) {
      if (ranks != nullptr && !ranks->finish()) is_starved_ = true;
    }
    return !is_starved_;
  }

  /// Returns whether the micro-batch has rows.
  bool begin(const Passes& passes, size_t index, std::optional<Pass>& pass) {
    bool has_rows = true;
    const auto make = [&] {
      if (std::optional<Pass> made = passes.make(index))
        pass.emplace(*std::move(made)).connect(context_.get(), experts_.get());
      has_rows = pass.has_value();
    };
    if (!completes(make)) starve();
    return has_rows;
  }

  /// A message with no tensors says that its sender is starved.
  void receive(const PipelineLink& from) {
    const std::vector<Tensor> message = from.receive([this] { starve(); });
    if (message.empty()) starve();
    attempt([&] { carried = as_leaves(Activations::from_list(message), device, false); });
  }

  void send(PipelineLink& to) {
    std::vector<Tensor> message;
    const auto packed = [](const Tensor& x) { return x.contiguous(); };
    attempt([&] { message = as_leaves(std::exchange(carried, {}), to.home(), false).map(packed).list(); });
    to.send(message);
  }

  const std::vector<std::unique_ptr<Block>>& blocks;
  at::Device device;
  Group group;
  size_t first;
  size_t end;
  PipelineLink before;
  PipelineLink after;
  /// Activations on their way forward, or gradients on their way back.
  Activations carried;

 private:
  std::function<void()> make_room_;
  bool is_starved_ = false;
  std::unique_ptr<GroupCommunicator> context_;
  std::unique_ptr<GroupCommunicator> experts_;
};

/// One stage's part in a training step.
class TrainingWalk {
 public:
  using TakeLoss = std::function<Tensor(size_t, const Activations&)>;

  TrainingWalk(Policy& policy, const Passes& passes, const Recomputation& recomputation, const TakeLoss& loss)
      : stage_(policy, passes, [this] { drop_graphs(); }),
        passes_(passes),
        recomputation_(recomputation),
        loss_(loss),
        first_trained_(policy.cost().first_trained),
        moves_(one_forward_one_backward(stage_.group.rank(), stage_.group.size(), passes.count)),
        downloads_(stage_.device),
        lease_schedule_(policy.store(), leases(), [this] { stage_.starve(); }) {}

  bool run() {
    for (const Move& move : moves_) {
      if (move.backward) {
        backward(flights_.front(), blocks_of(move));
        flights_.pop_front();
      } else {
        forward(flights_.emplace_back(Flight{move.micro_batch}), blocks_of(move));
      }
    }
    return stage_.finish();
  }

 private:
  struct Visit {
    Activations input;
    /// Only while its graph is kept.
    std::optional<Activations> output;
  };
  /// A micro-batch between its two passes.
  struct Flight {
    size_t index;
    bool has_rows = false;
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

  void drop_graphs() {
    for (Flight& flight : flights_) flight.visits.clear();
  }

  void forward(Flight& flight, const std::vector<size_t>& order) {
    flight.has_rows = stage_.begin(passes_, flight.index, flight.pass);
    if (!flight.has_rows) return lease_schedule_.idle(order.size());
    const size_t first_kept = stage_.first + recomputation_.recomputed(flight.index);
    flight.visits.resize(stage_.blocks.size());
    if (stage_.first > 0) stage_.receive(stage_.before);
    for (const size_t i : order)
      lease_schedule_.next([&] { stage_.attempt([&] { enter(flight, i, i >= first_kept && i >= first_trained_); }); });
    if (!stage_.is_last()) return stage_.send(stage_.after);
    stage_.attempt([&] { flight.visits.back().input = std::exchange(stage_.carried, {}); });
  }

  void enter(Flight& flight, size_t block, bool keeps_graph) {
    const c10::AutoGradMode graph(keeps_graph);
    const Activations input = as_leaves(stage_.carried, stage_.device, keeps_graph && block > first_trained_);
    Visit& visit = flight.visits[block];
    if (block >= first_trained_) visit.input = input;
    // The input goes to the host while the block runs.
    SideStream::Mark landed;
    const auto await_copies = c10::make_scope_exit([&] { landed.join(); });
    // What many blocks only pass on stays, since it is one tensor for them all.
    Tensor& stream = visit.input.hidden_TD.defined() ? visit.input.hidden_TD : visit.input.side_LD;
    for (Tensor* x : {&stream, &visit.input.routing}) {
      if (recomputation_.on_host && !keeps_graph && x->defined() && !x->is_cpu())
        std::tie(*x, landed) = downloads_.download(*x);
    }
    stage_.carried = stage_.blocks[block]->forward(*flight.pass, input);
    if (keeps_graph) visit.output = stage_.carried;
  }

  /// The loss is small, and has a graph of its own on the host.
  [[nodiscard]] Activations differentiate_loss(const Flight& flight, const Activations& output) const {
    const Activations leaves = as_leaves(output, at::kCPU, true);
    loss_(flight.index, with_all_scores(*flight.pass, leaves)).backward();
    return as_leaves(gradients_of(leaves), stage_.device, false);
  }

  void backward(Flight& flight, const std::vector<size_t>& order) {
    if (!flight.has_rows || order.empty()) return lease_schedule_.idle(order.size());
    if (!stage_.is_last()) stage_.receive(stage_.after);
    if (flight.pass) flight.pass->start_recomputing();
    for (const size_t i : order) lease_schedule_.next([&] { stage_.attempt([&] { leave(flight, i); }); });
    if (stage_.first > first_trained_) stage_.send(stage_.before);
    stage_.carried = {};
  }

  void leave(Flight& flight, size_t block) {
    auto [input, output] = std::move(flight.visits[block]);
    if (!output) {
      input = as_leaves(input, stage_.device, block > first_trained_);
      output = stage_.blocks[block]->forward(*flight.pass, input);
    }
    if (block + 1 == stage_.blocks.size()) stage_.carried = differentiate_loss(flight, *output);
    backpropagate(output->list(), stage_.carried.list());
    stage_.carried = gradients_of(input);
  }

  Stage stage_;
  const Passes& passes_;
  const Recomputation& recomputation_;
  const TakeLoss& loss_;
  /// No gradient goes further back than this block.
  size_t first_trained_;
  std::vector<Move> moves_;
  /// Graphs refer to their pass, so it must not move.
  std::deque<Flight> flights_;
  SideStream downloads_;
  LeaseSchedule lease_schedule_;
};

/// Through so many of the model's first blocks.
bool walk_blocks(Policy& policy, const Passes& passes, size_t blocks,
                 const std::function<void(size_t, const Pass&, const Activations&)>& take,
                 const std::function<void()>& make_room) {
  const c10::NoGradGuard no_graph;
  // Decoding is mostly small ops, which spend much of their time in autograd's layers.
  const at::AutoDispatchBelowADInplaceOrView plain_dispatch;
  Stage stage(policy, passes, make_room);
  const size_t end = std::min(stage.end, blocks);
  std::vector<Lease> leases;
  for (size_t index = 0; index < passes.count; ++index) {
    for (size_t i = stage.first; i < end; ++i) leases.push_back({stage.blocks[i]->weights});
  }
  LeaseSchedule lease_schedule(policy.store(), std::move(leases), [&] { stage.starve(); });
  for (size_t index = 0; index < passes.count; ++index) {
    std::optional<Pass> pass;
    if (!stage.begin(passes, index, pass)) {
      lease_schedule.idle(end - stage.first);
      continue;
    }
    if (stage.first > 0) stage.receive(stage.before);
    for (size_t i = stage.first; i < end; ++i) {
      lease_schedule.next(
          [&] { stage.attempt([&] { stage.carried = stage.blocks[i]->forward(*pass, stage.carried); }); });
    }
    if (stage.is_last()) {
      stage.attempt([&] { take(index, *pass, std::exchange(stage.carried, {})); });
    } else {
      stage.send(stage.after);
    }
  }
  return stage.finish();
}

}  // namespace

bool walk_forward(Policy& policy, const Passes& passes, const std::function<void(size_t, const Activations&)>& take,
                  const std::function<void()>& make_room) {
  const auto take_output = [&](size_t index, const Pass& pass, const Activations& output) {
    take(index, with_all_scores(pass, output));
  };
  return walk_blocks(policy, passes, policy.model().blocks.size(), take_output, make_room);
}

bool walk_to_head(Policy& policy, const Passes& passes, const std::function<void(size_t, const Tensor&)>& take) {
  const auto take_scored = [&](size_t index, const Pass& pass, const Activations& output) {
    take(index, gather_scored(pass, output.hidden_TD.index_select(0, pass.layout.scored_N).cpu()));
  };
  return walk_blocks(policy, passes, policy.model().blocks.size() - 1, take_scored, [] {});
}

bool walk_forward_backward(Policy& policy, const Passes& passes, const Recomputation& recomputation,
                           const std::function<Tensor(size_t, const Activations&)>& loss) {
  return TrainingWalk(policy, passes, recomputation, loss).run();
}

OutOfMemory out_of_memory(std::string_view when) {
  return OutOfMemory{
      fmt::format("a rank ran out of memory {}.", when),
      "If other programs use the device, pass --device_memory with what they leave. Otherwise raise --zero_stage, pass "
      "--offload_optimizer or --offload_params, or lower --max_length."};
}

}  // namespace burnish
