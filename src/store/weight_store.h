#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "store/stored_weight.h"
#include "store/weight_source.h"

namespace burnish {

/// Owns every weight, with its gradient and optimizer state, and is the only code that places one. A `LeaseSchedule`
/// lends them. All ranks must make the same calls in the same order.
class WeightStore {
 public:
  /// The kernels are those for the optimizer's home.
  WeightStore(const Kernels& kernels, DType dtype, Optimizer optimizer, Placement placement);

  /// Takes on a weight with its value in a checkpoint, or with a new one. Only the ranks of `stages` hold it, and each
  /// reads only its share.
  void load(const Weight& weight, const WeightSource& source, const Quantization& quantization,
            std::vector<int> stages = {0});
  void create(const Weight& weight, const Tensor& value, std::vector<int> stages = {0});

  /// Takes on a frozen weight that `lender` has under the same name, at no cost in memory. That needs the same stages
  /// to hold it there; returns whether they do.
  bool borrow(const Weight& weight, const WeightStore& lender, const std::vector<int>& stages);

  /// Completes the step's gradients, and returns the norm of them all. `update` or `clear_gradients` must come next.
  double settle_gradients();
  /// Updates the trained weights, and clears their gradients.
  void update(const Update& update);
  void clear_gradients();
  /// Moves each trained weight by this share of the way to the one that a store with the same placement has.
  void move_towards(const WeightStore& other, double share);

  /// From a weight's own name to the one that it has in a file.
  using Spelling = std::function<std::string(const std::string&)>;

  /// Writes the `chosen` weights, which must be dense, with the `others`. Trained ones come from their fp32
  /// masters. They pass through the ranks that write them one at a time; see `save_tensors`.
  void save_weights(const Path& folder, const std::string& stem, DType saved,
                    const std::function<bool(const WeightSpec&)>& chosen = &WeightSpec::trained,
                    const Spelling& spelling = std::identity(), std::vector<TensorToSave> others = {}) const;
  /// One of them in fp32, for a caller that writes it in another form.
  [[nodiscard]] TensorToSave to_save(const Weight& weight) const;
  /// Writes what else a resume needs: "STATE/NAME" for the optimizer's tensors, and "master/NAME" if the weights
  /// were `saved` in 16 bits.
  void save_state(const Path& folder, const std::string& stem, DType saved) const;
  /// The inverse of those two, whatever placement wrote them.
  /// The weights may be spread over several sets of files. Without a state, they must be in fp32.
  void restore(std::span<const TensorFiles> weights, const TensorFiles* state,
               const Spelling& spelling = std::identity());

  [[nodiscard]] StoredWeight& at(const Weight& weight) { return *by_handle_.at(&weight.spec()); }
  [[nodiscard]] const Optimizer& optimizer() const { return optimizer_; }
  [[nodiscard]] const Placement& placement() const { return placement_; }

 private:
  /// Null when this rank does not hold it.
  StoredWeight* add(const Weight& weight, std::vector<int> stages);
  [[nodiscard]] bool holds(const StoredWeight& stored) const;
  /// Those that this rank holds, by name.
  [[nodiscard]] std::vector<StoredWeight*> trained();
  [[nodiscard]] TensorToSave to_save(std::string name, std::vector<int64_t> shape, const StoredWeight& stored,
                                     const Sharded& tensor, int64_t member, DType dtype) const;
  void save(const Path& folder, const std::string& stem, const std::vector<TensorToSave>& tensors,
            bool shard_each) const;

  const Kernels& kernels_;
  DType dtype_;
  Optimizer optimizer_;
  Placement placement_;
  std::map<std::string, StoredWeight> weights_;
  /// Decoding looks up every weight for every token.
  std::unordered_map<const WeightSpec*, StoredWeight*> by_handle_;
};

}  // namespace burnish
