#pragma once

#include "ops/kernels/trace.h"
#include "ops/parallel/communicator.h"

namespace burnish {

/// Stands for the other ranks of a group in a Trace. They do as this one does, and what it sends them is counted.
class TracedCommunicator final : public Communicator {
 public:
  TracedCommunicator(int rank, int size, double Work::* sent) : Communicator(rank, size), sent_(sent) {}

  std::vector<int64_t> exchange_counts(const std::vector<int64_t>& to_each) override {
    Trace::current()->work.handshakes += 1;
    return to_each;
  }

  [[nodiscard]] Wait start(const std::vector<Message>& sends, const std::vector<Message>& /*receives*/) override {
    for (const auto& [x, peer] : sends) {
      if (peer != rank()) Trace::current()->work.*sent_ += static_cast<double>(x.nbytes());
    }
    return [] {};
  }

 private:
  double Work::* sent_;
};

}  // namespace burnish
