#include "store/stored_weight.h"

#include <utility>

#include "ops/transfers.h"
#include "store/weight_source.h"

namespace burnish {
namespace {

at::TensorOptions on(at::Device device, DType dtype) { return at::TensorOptions(device).dtype(dtype); }

Tensor& scales_of(PackedWeight& packed) { return packed.nested ? packed.nested->centred.codes : packed.matrix.scales; }

/// `x` at its home. One that waits on the host for a device is pinned.
Tensor at_home(const Tensor& x, const at::TensorOptions& home, at::Device device) {
  return home.device() == device ? x.to(home) : pinned_for(device, x.numel(), home.dtype().toScalarType()).copy_(x);
}

/// The elements of the experts of each of so many ranks.
std::vector<Range> sections_of(const WeightSpec& spec, int ranks) {
  const int64_t parts = std::max<int64_t>(spec.experts, 1);
  std::vector<Range> sections(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    const auto [first, count] = ExpertRange::of(rank, ranks, parts);
    sections[rank] = {spec.size() / parts * first, spec.size() / parts * (first + count)};
  }
  return sections;
}

}  // namespace

StoredWeight::StoredWeight(Weight handle, std::vector<int> holders, DType dtype, const Optimizer& optimizer,
                           const Placement& placement)
    : weight(std::move(handle)), device(placement.device), stages(std::move(holders)) {
  const WeightSpec& spec = weight.spec();
  const Group& experts = placement.ranks.experts;
  if (placement.ranks.divides(spec.experts))
    own_experts = ExpertRange::of(experts.rank(), experts.size(), spec.experts);
  is_divided = own_experts && optimizer.divides_by_expert(spec);
  const Placement own = is_divided ? placement.of_experts() : placement;
  const Partition partition(sections_of(spec, is_divided ? experts.size() : 1), is_divided ? experts.rank() : 0,
                            spec.trained ? optimizer.granule(spec) : 1, own.ranks.peers);
  value = {partition, !own.shards_values(), on(own.value_home(), spec.is_exact ? at::kFloat : dtype)};
  if (!spec.trained) return;

  const at::Device home = own.optimizer_home();
  master = {partition, !own.shards_state(), on(home, at::kFloat)};
  gradient = {partition, !own.shards_gradients(), on(home, at::kFloat)};
  for (const StatePart& part : optimizer.state_of(spec)) {
    const bool divides = part.covers > 0;
    const int64_t count = c10::multiply_integers(part.shape);
    const Partition cuts = optimizer.goes_by_member(spec)
                               ? partition.coarser(spec.member(0).size(), count / part.shape[0])
                           : divides ? partition.coarser(part.covers)
                                     : Partition(count);
    state.push_back({cuts, master.whole || !divides, on(home, part.dtype)});
  }
}

ReadRun StoredWeight::in_kept_order(const ReadRun& read) const {
  const WeightSpec& spec = weight.spec();
  if (!is_divided || !spec.has_experts_last) return read;
  return [read, &spec](Range range) {
    return range.of(read({0, spec.size()}).view({-1, spec.experts}).t().flatten()).clone();
  };
}

Tensor StoredWeight::in_file_order(const Tensor& flat) const {
  const WeightSpec& spec = weight.spec();
  return is_divided && spec.has_experts_last ? flat.view({spec.experts, -1}).t().flatten() : flat;
}

Tensor StoredWeight::as_leased(const Tensor& flat) const {
  const WeightSpec& spec = weight.spec();
  if (!own_experts) return flat.view(spec.shape);
  const auto [first, count] = *own_experts;
  if (spec.has_experts_last) {
    return is_divided ? flat.view({count, spec.shape[0], -1}).permute({1, 2, 0})
                      : flat.view(spec.shape_for(spec.experts)).narrow(2, first, count);
  }
  const int64_t each = spec.size() / spec.experts;
  return flat.narrow(0, is_divided ? 0 : first * each, count * each).view(spec.shape_for(count));
}

void StoredWeight::assign(const ReadRun& read) {
  // On a resume, the old ones go first.
  value.held.reset();
  master.held.reset();
  const Tensor run = in_kept_order(read)(value.held_range());
  if (!weight.trained()) {
    const DType dtype = value.options.dtype().toScalarType();
    value.options = value.options.dtype(frozen_dtype(weight.spec(), run.scalar_type(), dtype));
  }
  value.held = at_home(run, value.options, device);
  if (!weight.trained()) return;

  if (value.options.dtype() == at::kFloat && value.options.device() == master.options.device()) {
    master.held = value.run(master.held_range());
  } else {
    const Sharded unrounded{value.partition, value.whole, run.options(), run};
    master.held = unrounded.run(master.held_range()).to(master.options, /*non_blocking=*/false, /*copy=*/true);
  }
}

void StoredWeight::assign(PackedWeight packed_weight) {
  const Group group = sharers();
  const Tensor codes = std::exchange(packed_weight.matrix.codes, {});
  value = {partition_codes(packed_weight.matrix, group), value.whole, value.options.dtype(codes.dtype())};
  value.held = at_home(codes, value.options, device);

  const Tensor all_scales = std::exchange(scales_of(packed_weight), {});
  scales = {Partition(all_scales.numel(), 1, group), value.whole, value.options.dtype(all_scales.dtype())};
  scales.held = at_home(scales.held_range().of(all_scales).clone(), scales.options, device);

  const auto to_device = [&](Tensor& x) { x = x.defined() ? x.to(device) : x; };
  to_device(packed_weight.matrix.levels);
  to_device(packed_weight.matrix.scale_levels);
  if (packed_weight.nested) {
    to_device(packed_weight.nested->centred.levels);
    to_device(packed_weight.nested->centred.scales);
    to_device(packed_weight.nested->means);
  }
  packed = std::move(packed_weight);
}

StoredWeight::Parcel StoredWeight::make_parcel() const {
  if (gathered.defined()) return {};
  return {value.room_on(device), packed ? scales.room_on(device) : Tensor()};
}

void StoredWeight::send(const Parcel& parcel, std::vector<Pending>& transfers) const {
  if (parcel.value.defined()) value.fill(parcel.value, transfers);
  if (parcel.scales.defined()) scales.fill(parcel.scales, transfers);
}

Matrix StoredWeight::open(const Parcel& parcel) const {
  if (!parcel.value.defined()) return gathered;
  if (!packed) return as_leased(parcel.value);
  PackedWeight whole = *packed;
  whole.matrix.codes = parcel.value;
  scales_of(whole) = parcel.scales;
  return whole.view();
}

}  // namespace burnish
