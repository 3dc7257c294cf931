#include "engine/weights/joined_adapter.h"

#include <algorithm>

namespace burnish {
namespace {

int64_t rank_of(const std::optional<Adapter>& adapter) { return adapter ? adapter->down.spec().shape[0] : 0; }

std::string module_of(const ModelTensor& tensor) { return tensor.name.substr(0, tensor.name.rfind('.')); }

int64_t largest_joint_rank(const Model& model) {
  int64_t rank = 0;
  for (const ModelTensor& tensor : model.tensors)
    rank = std::max(rank, rank_of(tensor.adapter) + rank_of(tensor.beneath));
  return rank;
}

/// None when both adapters have the same.
std::vector<std::string> joint_modules(const Model& model) {
  std::vector<std::string> modules;
  bool differ = false;
  for (const ModelTensor& tensor : model.tensors) {
    if (tensor.adapter || tensor.beneath) modules.push_back(module_of(tensor));
    differ = differ || (tensor.beneath && !tensor.adapter);
  }
  return differ ? modules : std::vector<std::string>();
}

/// One that has a file comes from there, since the store may keep it in 16 bits.
TensorToSave piece_to_join(const Weight& weight, const ModelSpec& model_spec, const WeightStore& store) {
  const WeightSource* source = model_spec.weights.source_of(weight);
  if (source == nullptr) return store.to_save(weight);
  return copies_of({*source}, store.placement().ranks.all.rank())[0];
}

}  // namespace

JoinedAdapter::JoinedAdapter(const ModelSpec& model_spec, const WeightStore& store)
    : rank(largest_joint_rank(model_spec.model)),
      config(model_spec.tuning.lora->joined(rank, joint_modules(model_spec.model))) {
  for (const ModelTensor& tensor : model_spec.model.tensors) {
    // The rank is the first axis of A and the second of B, which also takes what its scale differs by.
    for (const int64_t axis : {0, 1}) {
      std::vector<std::pair<TensorToSave, double>> pieces;
      for (const std::optional<Adapter>& adapter : {tensor.adapter, tensor.beneath}) {
        if (!adapter) continue;
        pieces.emplace_back(piece_to_join(axis == 0 ? adapter->down : adapter->up, model_spec, store),
                            axis == 0 ? 1 : adapter->scale / model_spec.tuning.lora->scale());
      }
      if (pieces.empty()) continue;
      std::vector<int64_t> shape = pieces[0].first.shape;
      shape[axis] = rank;
      const auto make = [pieces, shape, axis](int writer) {
        Tensor joined;
        for (int64_t first = 0; const auto& [piece, factor] : pieces) {
          const Tensor value = piece.make(writer);
          if (!value.defined()) continue;
          if (!joined.defined()) joined = at::zeros(shape, at::kFloat);
          joined.narrow(axis, first, value.size(axis)).copy_(value.to(at::kCPU, at::kFloat) * factor);
          first += value.size(axis);
        }
        return joined;
      };
      const char* part = axis == 0 ? ".lora_A.weight" : ".lora_B.weight";
      tensors.push_back({LoraConfig::tensor_prefix + module_of(tensor) + part, shape, at::kFloat, make});
    }
  }
}

bool JoinedAdapter::covers(const WeightSpec& spec) {
  return spec.name.ends_with(".lora_A.weight") || spec.name.ends_with(".lora_B.weight");
}

}  // namespace burnish
