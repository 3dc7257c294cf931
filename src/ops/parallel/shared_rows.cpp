#include "ops/parallel/shared_rows.h"

#include <numeric>

#include "ops/autograd.h"
#include "ops/transfers.h"

namespace burnish {

RowRoute::RowRoute(const std::vector<std::vector<TokenBlocks::Place>>& wanted, int rank, at::Device device)
    : sent_counts(wanted.size()), received_counts(wanted.size()) {
  std::vector<int64_t> rows;
  for (size_t to = 0; to < wanted.size(); ++to) {
    for (const auto& [owner, row] : wanted[to]) {
      if (owner != rank) continue;
      rows.push_back(row);
      ++sent_counts[to];
    }
  }
  for (const auto& [owner, row] : wanted[rank]) ++received_counts[owner];
  std::vector<int64_t> next(wanted.size());
  std::exclusive_scan(received_counts.begin(), received_counts.end(), next.begin(), int64_t{0});
  std::vector<int64_t> places;
  for (const auto& [owner, row] : wanted[rank]) places.push_back(next[owner]++);
  sent_rows = upload(at::tensor(rows, at::kLong), device);
  arrivals = upload(at::tensor(places, at::kLong), device);
}

std::pair<Tensor, Tensor> fetch_rows(Communicator& ranks, const RowRoute& route, const Tensor& x) {
  const Tensor sent = detached(x).index_select(0, route.sent_rows).contiguous();
  const Tensor received = rows_like(sent, route.arrivals.numel());
  ranks.agree();
  ranks.start(by_rank(sent, route.sent_counts), by_rank(received, route.received_counts))();
  const auto backward = [&ranks, &route](const std::vector<Tensor>& grads) {
    const Tensor returned = at::empty_like(grads[1]).index_copy_(0, route.arrivals, grads[1]);
    const Tensor terms = rows_like(returned, route.sent_rows.numel());
    ranks.agree();
    ranks.start(by_rank(returned, route.received_counts), by_rank(terms, route.sent_counts))();
    return std::vector{terms.size(0) > 0 ? grads[0].index_add(0, route.sent_rows, terms) : grads[0]};
  };
  const std::vector<Tensor> both =
      record_each({detached(x), received.index_select(0, route.arrivals)}, {x}, false, backward);
  return {both[0], both[1]};
}

Tensor gather_scored(const Pass& pass, const Tensor& x_N) {
  const ContextShard* const shard = pass.layout.shard.get();
  if (shard == nullptr) return x_N;
  const Tensor own_N = x_N.cpu();
  const Tensor all_N = pass.context->all_gather(own_N, shard->scored_counts).index_select(0, shard->gathered_places_N);
  return record(all_N, {own_N}, false,
                [&pass](const Tensor& grad_N) { return std::vector{own_scored(pass.layout, grad_N)}; });
}

Tensor sum_over(Communicator& ranks, const Tensor& x) {
  const Tensor sum = ranks.all_gather(x.unsqueeze(0), std::vector<int64_t>(ranks.size(), 1)).sum(0);
  return record(sum, {x}, false, [](const Tensor& grad) { return std::vector{grad}; });
}

Tensor own_scored(const Layout& layout, const Tensor& x_N) {
  if (!layout.shard) return x_N;
  const Tensor& places = layout.shard->own_places;
  return places.numel() > 0 ? x_N.index_select(0, places) : rows_like(x_N, 1).zero_();
}

}  // namespace burnish
