#pragma once

#include <vector>

#include "comm/group.h"
#include "ops/tensor.h"

namespace burnish {

/// A stage's link to one of its neighbours in the pipeline. It carries host tensors of any shape, and undefined ones.
class PipelineLink {
 public:
  PipelineLink(Group stages, int neighbour);

  /// Waits only until the neighbour has taken the message before. That bounds the memory in flight, and under 1F1B
  /// it cannot block for good.
  void send(const std::vector<Tensor>& tensors);
  [[nodiscard]] std::vector<Tensor> receive() const;
  /// Waits until the neighbour has taken everything.
  void flush();

 private:
  Group stages_;
  int neighbour_;
  std::vector<Pending> sending_;
};

}  // namespace burnish
