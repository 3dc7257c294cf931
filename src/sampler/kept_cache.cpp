#include "sampler/kept_cache.h"

#include <algorithm>

#include "ops/transfers.h"

namespace burnish {
namespace {

int64_t first_seen_after(int64_t tokens, KvKind kind) { return std::max<int64_t>(0, tokens - kind.window + 1); }

/// The rows of a pool that the token after the first `end` reads. `rest` follows the prefix, and may be null.
Tensor rows_before(int64_t end, size_t pool, KvKind kind, const Prefix& prefix, const Sequence* rest) {
  if (kind.is_recurrent) return at::tensor({(rest != nullptr ? rest->pages : prefix.pages)[pool].held[0]});
  const int64_t first = first_seen_after(end, kind);
  std::vector<Run> runs;
  prefix.add_rows(pool, 0, first, runs);
  if (rest != nullptr) rest->add_rows(pool, std::ssize(prefix.tokens), first, runs);
  std::vector<int64_t> rows;
  for (const auto& [row, length, position] : runs) {
    for (int64_t at = std::max(position, first); at < std::min(position + length, end); ++at)
      rows.push_back(row + at - position);
  }
  return at::tensor(rows, at::kLong);
}

size_t pool_of(KvKind kind, std::span<const KvKind> kinds) { return std::ranges::find(kinds, kind) - kinds.begin(); }

constexpr std::array both_tensors = {&std::pair<Tensor, Tensor>::first, &std::pair<Tensor, Tensor>::second};

}  // namespace

void KeptCache::take(const Sequence& sequence, std::span<const KvKind> kinds, const KvCache& cache) {
  tokens_ = sequence.prefix->tokens;
  tokens_.insert(tokens_.end(), sequence.tokens.begin(), sequence.tokens.begin() + sequence.cached);
  for (const auto& [key, tensors] : cache.layers) {
    const Tensor rows =
        rows_before(std::ssize(tokens_), pool_of(key.first, kinds), key.first, *sequence.prefix, &sequence);
    for (const auto which : both_tensors) {
      if (const Tensor& pool = tensors.*which; pool.defined())
        layers_[key].*which = pool.index_select(0, upload(rows, pool.device()));
    }
  }
}

void KeptCache::offer(Prefix& prefix, std::span<const KvKind> kinds) {
  reused_ = std::ranges::mismatch(tokens_, prefix.tokens).in1 - tokens_.begin();
  // A state cannot be taken back, nor a window that has moved on.
  const auto has_forgotten = [&](KvKind kind) {
    return kind.is_recurrent || first_seen_after(std::ssize(tokens_), kind) > 0;
  };
  if (reused_ < std::ssize(tokens_) && std::ranges::any_of(kinds, has_forgotten)) reused_ = 0;
  prefix.cached = reused_;
  for (const KvKind kind : kinds) prefix.pages.push_back({.first = first_seen_after(reused_, kind) / page_rows});
}

void KeptCache::give(const Prefix& prefix, std::span<const KvKind> kinds, KvCache& cache) {
  tokens_.clear();
  auto layers = std::exchange(layers_, {});
  for (; reused_ > 0 && !layers.empty(); layers.erase(layers.begin())) {
    const auto& [key, tensors] = *layers.begin();
    const Tensor rows = rows_before(reused_, pool_of(key.first, kinds), key.first, prefix, nullptr);
    for (const auto which : both_tensors) {
      const Tensor& kept = tensors.*which;
      if (!kept.defined()) continue;
      std::vector<int64_t> shape = kept.sizes().vec();
      shape[0] = cache.rows.at(key.first);
      cache.layers[key].*which =
          kept.new_empty(shape).index_copy_(0, upload(rows, kept.device()), kept.narrow(0, 0, rows.numel()));
    }
  }
}

}  // namespace burnish
