#pragma once

#include <functional>
#include <vector>

#include "comm/group.h"
#include "ops/tensor.h"

namespace burnish {

/// A stage's link to one of its neighbours in the pipeline. It carries tensors of any shape, and undefined ones.
class PipelineLink {
 public:
  /// The two groups are the stages, for each direction. Blocks run on `device`.
  PipelineLink(Group outgoing, Group incoming, int neighbour, at::Device device);

  /// Where its tensors are: on that device if the stages' devices are linked, and else on the host.
  [[nodiscard]] at::Device home() const { return home_; }

  /// Waits only until the neighbour has taken the message before. That bounds the memory in flight, and under 1F1B
  /// it cannot block for good.
  void send(const std::vector<Tensor>& tensors);
  /// A message cannot be refused. Where there is no memory for it, this calls `make_room` and tries once more.
  [[nodiscard]] std::vector<Tensor> receive(const std::function<void()>& make_room) const;
  /// Waits until the neighbour has taken everything.
  void flush();

 private:
  Group outgoing_;
  Group incoming_;
  int neighbour_;
  at::Device home_;
  std::vector<Pending> sending_;
};

}  // namespace burnish
