#pragma once

#include <utility>

#include "ops/parallel/context_shard.h"
#include "ops/pass.h"

// Ops that bring rows from the other ranks of a context group. Without one, those that take a pass or a layout return
// what they are given.

namespace burnish {

/// Which rows of a tensor go from each rank to each.
struct RowRoute {
  /// `wanted` has, for each rank, the rows that it needs.
  RowRoute(const std::vector<std::vector<TokenBlocks::Place>>& wanted, int rank, at::Device device);

  /// This rank's rows, in the order of the ranks that they go to.
  Tensor sent_rows;
  std::vector<int64_t> sent_counts;
  std::vector<int64_t> received_counts;
  /// Where each wanted row is among those that arrive.
  Tensor arrivals;
};

/// Returns `x`, and the rows that this rank wants. Where one may want nothing, go on with the first, so that it still
/// comes to the backward exchange. The route must outlive the graph.
std::pair<Tensor, Tensor> fetch_rows(Communicator& ranks, const RowRoute& route, const Tensor& x);

// All ranks go on to the same loss from these two, so their backward passes exchange nothing.

/// From a row for each of this rank's scored positions to one for each of the micro-batch's, on the host.
Tensor gather_scored(const Pass& pass, const Tensor& x_N);
/// The sum over the ranks, to the same bits on each.
Tensor sum_over(Communicator& ranks, const Tensor& x);

/// The reverse of gather_scored. The position that a rank scores for want of any gets zeros.
Tensor own_scored(const Layout& layout, const Tensor& x_N);

}  // namespace burnish
