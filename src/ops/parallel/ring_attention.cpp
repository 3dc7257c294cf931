// While a rank attends to one block of keys, the next arrives, and in the backward pass the gradients of the last one
// return to its owner. So beside its own tokens, a rank holds a few blocks, however long the row is.

#include "ops/parallel/ring_attention.h"

#include <array>
#include <limits>

#include "ops/parallel/ring_schedule.h"

namespace burnish {
namespace {

/// Keys and values, or their gradients.
struct KeysAndValues {
  /// Room for so many rows of their shape.
  [[nodiscard]] KeysAndValues room(int64_t rows, DType dtype) const {
    const auto make = [&] { return at::empty({rows, k.size(1), k.size(2)}, k.options().dtype(dtype)); };
    return {make(), make()};
  }
  [[nodiscard]] KeysAndValues operator[](const Run& run) const {
    return {k.narrow(0, run.row, run.length), v.narrow(0, run.row, run.length)};
  }
  [[nodiscard]] std::vector<Communicator::Message> with(int peer) const { return {{k, peer}, {v, peer}}; }

  void add(const KeysAndValues& terms) const {
    k.add_(terms.k);
    v.add_(terms.v);
  }

  Tensor k;
  Tensor v;
};

/// Brings the keys of each step, one step ahead.
class KeyStream {
 public:
  KeyStream(Communicator& ranks, const RingSchedule& ring, const AttentionInputs& inputs)
      : ranks_(ranks), steps_(ring.steps), own_{inputs.k_LGK, inputs.v_LGK} {
    for (KeysAndValues& buffer : buffers_) buffer = own_.room(ring.most_received, own_.k.scalar_type());
  }

  /// Call it for each step in turn. They stay until the next call.
  KeysAndValues keys_of(size_t index) {
    if (arriving_) std::exchange(arriving_, {})();
    if (const size_t next = index + 1; next < steps_.size() && !is_own(next))
      arriving_ = ranks_.start(own_[steps_[next].sent].with(steps_[next].to), room_of(next).with(steps_[next].from));
    return is_own(index) ? own_[steps_[index].sent] : room_of(index);
  }

  [[nodiscard]] bool is_own(size_t index) const { return steps_[index].from == ranks_.rank(); }

 private:
  [[nodiscard]] KeysAndValues room_of(size_t index) const { return buffers_[index % 2][{0, steps_[index].received}]; }

  Communicator& ranks_;
  const std::vector<RingSchedule::Step>& steps_;
  KeysAndValues own_;
  std::array<KeysAndValues, 2> buffers_;
  Communicator::Wait arriving_;
};

AttentionInputs inputs_of(const RingSchedule::Call& call, const KeysAndValues& keys, const AttentionInputs& all) {
  AttentionInputs part{.q_THK = call.queries.of(all.q_THK),
                       .k_LGK = keys.k,
                       .v_LGK = keys.v,
                       .spans = call.keys.spans,
                       .settings = all.settings,
                       .dropout_keys_T = call.queries.of(all.dropout_keys_T),
                       .index = call.keys.index.get(),
                       .shows_log_sums = true,
                       .is_partial = true};
  // A GPU's fused attention can mask only keys that end with their queries.
  if (call.sees_all) part.settings.visibility = {.causal = false};
  return part;
}

/// Each of the two counts by its share of the softmax's denominator.
void merge_into(const Attended& sum, const RowSet& queries, const Attended& part) {
  const Tensor out_THK = queries.of(sum.out_THK);
  const Tensor log_sums_TH = queries.of(sum.log_sums);
  const Tensor both_TH = at::logaddexp(log_sums_TH, part.log_sums);
  out_THK.mul_((log_sums_TH - both_TH).exp_().unsqueeze(2))
      .addcmul_(part.out_THK, (part.log_sums - both_TH).exp_().unsqueeze(2));
  queries.update(sum.out_THK, out_THK);
  queries.update(sum.log_sums, log_sums_TH.copy_(both_TH));
}

}  // namespace

Attended attend_in_ring(const Pass& pass, KvKind kind, const AttentionInputs& inputs) {
  const RingSchedule& ring = RingSchedule::of(*pass.layout.shard, kind, inputs.settings.visibility);
  const Tensor& q_THK = inputs.q_THK;
  const at::TensorOptions floats = q_THK.options().dtype(at::kFloat);
  const Attended sum{at::zeros(q_THK.sizes(), floats),
                     at::full({q_THK.size(0), q_THK.size(1)}, -std::numeric_limits<float>::infinity(), floats)};
  KeyStream stream(*pass.context, ring, inputs);
  pass.context->agree();
  TransferGuard guard;
  for (size_t i = 0; i < ring.steps.size(); ++i) {
    const KeysAndValues keys = stream.keys_of(i);
    for (const RingSchedule::Call& call : ring.steps[i].calls)
      guard.attempt([&] { merge_into(sum, call.queries, pass.kernels.attend(inputs_of(call, keys, inputs))); });
  }
  guard.finish();
  return {sum.out_THK.to(q_THK.dtype()), sum.log_sums};
}

AttentionGradients attend_in_ring_backward(const Pass& pass, KvKind kind, const Tensor& grad_THK,
                                           const AttentionInputs& inputs, const Attended& attended) {
  const RingSchedule& ring = RingSchedule::of(*pass.layout.shard, kind, inputs.settings.visibility);
  const Tensor dq_THK = at::zeros_like(inputs.q_THK, at::kFloat);
  const KeysAndValues sums{at::zeros_like(inputs.k_LGK, at::kFloat), at::zeros_like(inputs.v_LGK, at::kFloat)};
  const std::array leaving = {sums.room(ring.most_received, at::kFloat), sums.room(ring.most_received, at::kFloat)};
  const KeysAndValues returned = sums.room(ring.most_sent, at::kFloat);
  KeyStream stream(*pass.context, ring, inputs);
  pass.context->agree();

  TransferGuard guard;
  std::function<void()> take_returned = [] {};
  for (size_t i = 0; i < ring.steps.size(); ++i) {
    const RingSchedule::Step& step = ring.steps[i];
    const KeysAndValues keys = stream.keys_of(i);
    const KeysAndValues grads = stream.is_own(i) ? sums[step.sent] : leaving[i % 2][{0, step.received}];
    guard.attempt([&] {
      if (!stream.is_own(i) && step.received > 0) at::_foreach_zero_({grads.k, grads.v});
      for (const RingSchedule::Call& call : step.calls) {
        const RowSet& rows = call.queries;
        const auto [dq, dk, dv] = pass.kernels.attend_backward(rows.of(grad_THK), inputs_of(call, keys, inputs),
                                                               {rows.of(attended.out_THK), rows.of(attended.log_sums)});
        rows.add(dq_THK, dq);
        grads.add({dk, dv});
      }
    });
    if (stream.is_own(i)) continue;
    take_returned();
    const KeysAndValues terms = returned[{0, step.sent.length}];
    take_returned = [&, terms, rows = step.sent,
                     wait = pass.context->start(grads.with(step.from), terms.with(step.to))] {
      wait();
      if (rows.length > 0) guard.attempt([&] { sums[rows].add(terms); });
    };
  }
  take_returned();
  guard.finish();
  const DType dtype = inputs.q_THK.scalar_type();
  return {dq_THK.to(dtype), sums.k.to(dtype), sums.v.to(dtype)};
}

}  // namespace burnish
