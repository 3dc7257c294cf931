// The store's side of checkpoints. Files hold whole logical tensors, so no placement shows in them.

#include <utility>

#include "core/error.h"
#include "ops/kernels/cpu/arena.h"
#include "store/weight_store.h"

namespace burnish {
namespace {

std::string state_name(const std::string& state, const std::string& weight) { return state + "/" + weight; }

/// The tensors that stand for a weight in files, which have equal shares of it and of its state.
std::vector<WeightSpec> saved_as(const WeightSpec& spec) {
  if (spec.members.empty()) return {spec};
  std::vector<WeightSpec> members(spec.members.size());
  for (size_t i = 0; i < members.size(); ++i) members[i] = spec.member(i);
  return members;
}

/// Brings some elements of a tensor of that stage to one rank. The other ranks get nothing.
/// Only its holders know how a frozen weight is kept, so it travels in `dtype`.
Tensor collect(const Sharded& tensor, Range wanted, DType dtype, int stage, int writer, const Ranks& ranks) {
  const int me = ranks.all.rank();
  const bool has_it = tensor.whole && wanted.within(tensor.held_range()).size() == wanted.size();
  if (me == writer && me == ranks.at(stage, 0) && has_it) return tensor.run(wanted);
  Tensor all = me == writer ? at::empty({wanted.size()}, dtype) : Tensor();
  for (const auto& [held, peer] : tensor.partition.holders(tensor.whole)) {
    const Range run = held.within(wanted);
    const int sender = ranks.at(stage, peer);
    if (run.size() == 0 || (me != writer && me != sender)) continue;
    if (me != writer) {
      ranks.all.send(tensor.run(run).to(dtype), writer).wait();
    } else if (const Tensor place = run.counted_from(wanted.begin).of(all); me == sender) {
      place.copy_(tensor.run(run));
    } else {
      ranks.all.receive(place, sender).wait();
    }
  }
  return all;
}

}  // namespace

TensorToSave WeightStore::to_save(std::string name, std::vector<int64_t> shape, const StoredWeight& stored,
                                  const Sharded& tensor, int64_t member, DType dtype) const {
  const auto make = [this, &stored, &tensor, member, dtype, shape](int writer) {
    const int64_t each = c10::multiply_integers(shape);
    const Tensor flat =
        collect(tensor, {member * each, (member + 1) * each}, dtype, stored.stages[0], writer, placement_.ranks);
    return flat.defined() ? stored.in_file_order(flat).view(shape) : flat;
  };
  return {std::move(name), std::move(shape), dtype, make};
}

TensorToSave WeightStore::to_save(const Weight& weight) const {
  const WeightSpec& spec = weight.spec();
  const StoredWeight& stored = weights_.at(spec.name);
  const Sharded& tensor = spec.trained && dtype_ != at::kFloat ? stored.master : stored.value;
  return to_save(spec.name, spec.shape, stored, tensor, 0, at::kFloat);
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
    for (int64_t i = 0; const WeightSpec& spec : saved_as(stored.weight.spec())) {
      tensors.push_back(
          to_save(spelling(spec.name), spec.shape, stored, tensor, i++, spec.is_exact ? at::kFloat : saved));
    }
  }
  save(folder, stem, tensors, /*shard_each=*/false);
}

void WeightStore::save_state(const Path& folder, const std::string& stem, DType saved) const {
  std::vector<TensorToSave> tensors;
  for (const auto& [name, stored] : weights_) {
    if (!stored.weight.trained()) continue;
    for (int64_t member = 0; const WeightSpec& spec : saved_as(stored.weight.spec())) {
      const auto add = [&](const StatePart& part, const Sharded& tensor) {
        require(!holds(stored) || tensor.held.defined(), "state is saved after an update");
        tensors.push_back(to_save(state_name(part.name, spec.name), part.shape, stored, tensor, member, part.dtype));
      };
      if (saved != at::kFloat) add({"master", spec.shape}, stored.master);
      for (size_t i = 0; const StatePart& part : optimizer_.state_of(spec)) add(part, stored.state[i++]);
      ++member;
    }
  }
  save(folder, stem, tensors, /*shard_each=*/true);
}

void WeightStore::restore(std::span<const TensorFiles> weights, const TensorFiles* state, const Spelling& spelling) {
  for (StoredWeight* stored : trained()) {
    const std::vector<WeightSpec> members = saved_as(stored->weight.spec());
    const auto read_master = [&](size_t member, Range range) {
      const WeightSpec& spec = members[member];
      const auto has_it = [&](const TensorFiles& files) { return files.find(spelling(spec.name)) != nullptr; };
      const auto found = std::ranges::find_if(weights, has_it);
      const StoredTensor& value = (found == weights.end() ? weights[0] : *found).at(spelling(spec.name), spec.shape);
      const StoredTensor& master = dtype_of(value) == at::kFloat || state == nullptr
                                       ? value
                                       : state->at(state_name("master", spec.name), spec.shape);
      return read_run(master, range, dtype_of(master));
    };
    stored->assign([&](Range range) { return read_members(range, members[0].size(), at::kFloat, read_master); });
    if (state == nullptr) continue;

    for (size_t i = 0; const StatePart& part : optimizer_.state_of(members[0])) {
      const auto read = [&](size_t member, Range range) {
        return read_run(state->at(state_name(part.name, members[member].name), part.shape), range, part.dtype);
      };
      const auto read_all = [&](Range range) {
        return read_members(range, c10::multiply_integers(part.shape), part.dtype, read);
      };
      Sharded& tensor = stored->state[i++];
      tensor.held = stored->in_kept_order(read_all)(tensor.held_range()).to(tensor.options);
    }
  }
}

}  // namespace burnish
