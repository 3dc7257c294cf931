#include "store/weight_store.h"

#include <cmath>
#include <utility>

#include "core/error.h"

namespace burnish {
namespace {

std::string state_name(const std::string& state, const std::string& weight) { return state + "/" + weight; }

TensorToSave to_save(std::string name, const Tensor& x) {
  return {std::move(name), x.sizes().vec(), x.scalar_type(), [x] { return x; }};
}

}  // namespace

void Lease::add(const Weight& weight, const Loan& stored) {
  const Item& item = items_.emplace_back(Item{weight, stored, placement_.lend(stored)});
  weight.bind(item.lent.value, item.lent.gradient);
}

Lease::~Lease() {
  for (const Item& item : items_) {
    item.weight.unbind();
    placement_.take_back(item.stored, item.lent);
  }
}

WeightStore::WeightStore(const Kernels& kernels, DType dtype, Optimizer optimizer, std::unique_ptr<Placement> placement)
    : kernels_(kernels), dtype_(dtype), optimizer_(optimizer), placement_(std::move(placement)) {}

void WeightStore::add(Entry entry) {
  const std::string name = entry.weight.spec().name;
  require(entries_.emplace(name, std::move(entry)).second, "weights have distinct names");
}

void WeightStore::load(const Weight& weight, const WeightSource& source, const Quantization& quantization) {
  const WeightValue value = read_weight(source, weight.spec(), dtype_, quantization);
  if (const auto* packed = std::get_if<PackedWeight>(&value)) return add({.weight = weight, .packed = *packed});
  create(weight, std::get<Tensor>(value));
}

void WeightStore::create(const Weight& weight, const Tensor& value) {
  require(value.sizes() == weight.spec().shape, "a weight gets a value of its shape");
  Entry entry{.weight = weight};
  if (weight.trained()) {
    entry.master = value.to(at::kFloat);
    entry.value = entry.master.to(dtype_);
  } else {
    // Products widen their tiles anyway, so a frozen matrix stays in 16 bits: the same result from half the memory.
    const bool stays_narrow = dtype_ == at::kFloat && value.element_size() == 2 && value.dim() == 2;
    entry.value = stays_narrow ? value : value.to(dtype_);
  }
  add(std::move(entry));
}

const Tensor& WeightStore::gradient_of(Entry& entry) {
  if (!entry.gradient.defined()) entry.gradient = at::zeros_like(entry.master);
  return entry.gradient;
}

Lease WeightStore::lease(std::span<const Weight> weights, Purpose purpose) {
  Lease lease(*placement_);
  for (const Weight& weight : weights) {
    Entry& entry = entries_.at(weight.spec().name);
    const bool with_gradient = purpose == Purpose::backward && weight.trained();
    lease.add(weight,
              {entry.packed ? entry.packed->view() : entry.value, with_gradient ? gradient_of(entry) : Tensor()});
  }
  return lease;
}

double WeightStore::gradient_norm() const {
  Tensor sum = at::zeros({}, at::kDouble);
  for (const auto& [name, entry] : entries_) {
    if (entry.gradient.defined()) sum = sum + kernels_.sum_of_squares(entry.gradient);
  }
  return std::sqrt(sum.item<double>());
}

void WeightStore::update(const Update& update) {
  for (auto& [name, entry] : entries_) {
    if (!entry.weight.trained()) continue;
    const WeightSpec& spec = entry.weight.spec();
    if (entry.state.empty()) {
      for (const StatePart& part : optimizer_.state_of(spec))
        entry.state.push_back(at::zeros(part.shape, part.dtype).flatten());
    }
    optimizer_.apply(kernels_,
                     {spec, entry.master.flatten(), gradient_of(entry).flatten(), entry.state, [](const Tensor&) {}},
                     update);
    if (!entry.value.is_same(entry.master)) entry.value.copy_(entry.master);
    entry.gradient.zero_();
  }
}

void WeightStore::clear_gradients() {
  for (auto& [name, entry] : entries_) {
    if (entry.gradient.defined()) entry.gradient.zero_();
  }
}

std::vector<TensorToSave> WeightStore::trained_weights() const {
  std::vector<TensorToSave> tensors;
  for (const auto& [name, entry] : entries_) {
    if (entry.weight.trained()) tensors.push_back(to_save(name, entry.value));
  }
  return tensors;
}

std::vector<TensorToSave> WeightStore::training_state() const {
  std::vector<TensorToSave> tensors;
  for (const auto& [name, entry] : entries_) {
    if (!entry.weight.trained()) continue;
    const std::vector<StatePart> parts = optimizer_.state_of(entry.weight.spec());
    require(entry.state.size() == parts.size(), "state is saved after an update");
    if (!entry.value.is_same(entry.master)) tensors.push_back(to_save(state_name("master", name), entry.master));
    for (size_t i = 0; i < parts.size(); ++i)
      tensors.push_back(to_save(state_name(parts[i].name, name), entry.state[i].view(parts[i].shape)));
  }
  return tensors;
}

void WeightStore::restore(const TensorFiles& weights, const TensorFiles& state) {
  for (auto& [name, entry] : entries_) {
    if (!entry.weight.trained()) continue;
    const std::vector<int64_t>& shape = entry.weight.spec().shape;
    const bool has_master = !entry.value.is_same(entry.master);
    entry.master.copy_(read_tensor(has_master ? state.at(state_name("master", name), shape) : weights.at(name, shape)));
    entry.value.copy_(entry.master);
    entry.state.clear();
    for (const StatePart& part : optimizer_.state_of(entry.weight.spec())) {
      entry.state.push_back(read_tensor(state.at(state_name(part.name, name), part.shape)).to(part.dtype).flatten());
    }
  }
}

int64_t WeightStore::bytes() const {
  const size_t fp32_copies = dtype_ == at::kFloat ? 1 : 2;
  size_t total = 0;
  for (const auto& [name, entry] : entries_) {
    total += entry.packed ? entry.packed->bytes() : entry.value.nbytes();
    if (entry.weight.trained())
      total += (fp32_copies + optimizer_.state_of(entry.weight.spec()).size()) * entry.master.nbytes();
  }
  return static_cast<int64_t>(total);
}

}  // namespace burnish
