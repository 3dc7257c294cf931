// The store's side of checkpoints. Files hold whole logical tensors, so no placement shows in them.

#include <utility>

#include "core/error.h"
#include "ops/kernels/cpu/arena.h"
#include "store/weight_store.h"

namespace burnish {
namespace {

std::string state_name(const std::string& state, const std::string& weight) { return state + "/" + weight; }

/// Brings a tensor of that stage to one rank. The other ranks get nothing.
/// Only its holders know how a frozen weight is kept, so it travels in `dtype`.
Tensor collect(const Sharded& tensor, DType dtype, int stage, int writer, const Ranks& ranks) {
  const int me = ranks.all.rank();
  const int senders = tensor.whole ? 1 : ranks.replicas.size();
  if (me != writer) {
    if (me >= ranks.at(stage, 0) && me < ranks.at(stage, senders)) ranks.all.send(tensor.held.to(dtype), writer).wait();
    return {};
  }
  if (tensor.whole && me == ranks.at(stage, 0)) return tensor.held;

  Tensor all = at::empty({tensor.partition.all().size()}, dtype);
  for (int replica = 0; replica < senders; ++replica) {
    const Tensor run = tensor.whole ? all : tensor.partition.of(replica).of(all);
    if (ranks.at(stage, replica) == me) {
      run.copy_(tensor.held);
    } else {
      ranks.all.receive(run, ranks.at(stage, replica)).wait();
    }
  }
  return all;
}

}  // namespace

TensorToSave WeightStore::to_save(std::string name, std::vector<int64_t> shape, const Sharded& tensor, DType dtype,
                                  int stage) const {
  const auto make = [this, &tensor, dtype, stage, shape](int writer) {
    const Tensor flat = collect(tensor, dtype, stage, writer, placement_.ranks);
    return flat.defined() ? flat.view(shape) : flat;
  };
  return {std::move(name), std::move(shape), dtype, make};
}

void WeightStore::save(const Path& folder, const std::string& stem, const std::vector<TensorToSave>& tensors,
                       bool shard_each) const {
  // The step's buffers make room for the file's pages, which the system holds until they are on disk.
  cpu::return_unused_memory();
  save_tensors(folder, stem, tensors, {placement_.ranks.all, shard_each});
}

void WeightStore::save_weights(const Path& folder, const std::string& stem, DType saved,
                               const std::function<bool(const WeightSpec&)>& chosen, const Spelling& spelling,
                               std::vector<TensorToSave> others) const {
  std::vector<TensorToSave> tensors = std::move(others);
  for (const auto& [name, stored] : weights_) {
    if (!chosen(stored.weight.spec())) continue;
    const Sharded& tensor = stored.weight.trained() && saved != dtype_ ? stored.master : stored.value;
    tensors.push_back(to_save(spelling(name), stored.weight.spec().shape, tensor,
                              stored.weight.spec().is_exact ? at::kFloat : saved, stored.stages[0]));
  }
  save(folder, stem, tensors, /*shard_each=*/false);
}

void WeightStore::save_state(const Path& folder, const std::string& stem, DType saved) const {
  std::vector<TensorToSave> tensors;
  for (const auto& [name, stored] : weights_) {
    if (!stored.weight.trained()) continue;
    const WeightSpec& spec = stored.weight.spec();
    const int stage = stored.stages[0];
    if (saved != at::kFloat)
      tensors.push_back(to_save(state_name("master", name), spec.shape, stored.master, at::kFloat, stage));
    const std::vector<StatePart> parts = optimizer_.state_of(spec);
    for (size_t i = 0; i < parts.size(); ++i) {
      require(!holds(stored) || stored.state[i].held.defined(), "state is saved after an update");
      tensors.push_back(
          to_save(state_name(parts[i].name, name), parts[i].shape, stored.state[i], parts[i].dtype, stage));
    }
  }
  save(folder, stem, tensors, /*shard_each=*/true);
}

void WeightStore::restore(std::span<const TensorFiles> weights, const TensorFiles& state, const Spelling& spelling) {
  for (StoredWeight* stored : trained()) {
    const WeightSpec& spec = stored->weight.spec();
    const auto has_it = [&](const TensorFiles& files) { return files.find(spelling(spec.name)) != nullptr; };
    const auto found = std::ranges::find_if(weights, has_it);
    const TensorFiles& files = found == weights.end() ? weights[0] : *found;
    const StoredTensor& saved_value = files.at(spelling(spec.name), spec.shape);
    const StoredTensor& master =
        dtype_of(saved_value) == at::kFloat ? saved_value : state.at(state_name("master", spec.name), spec.shape);
    stored->assign([&](Range range) { return read_run(master, range, dtype_of(master)); });

    const std::vector<StatePart> parts = optimizer_.state_of(spec);
    for (size_t i = 0; i < parts.size(); ++i) {
      Sharded& part = stored->state[i];
      const StoredTensor& saved = state.at(state_name(parts[i].name, spec.name), parts[i].shape);
      part.held = read_run(saved, part.held_range(), parts[i].dtype).to(part.options);
    }
  }
}

}  // namespace burnish
