#include "sampler/page_table.h"

#include <algorithm>
#include <utility>

namespace burnish {

void PageTable::add_pool(int64_t pages) {
  Pages& pool = pools_.emplace_back();
  pool.all.resize(pages);
  for (int64_t page = 0; page < pages; ++page) pool.free.insert(pool.free.end(), page);
}

int64_t PageTable::available(size_t pool) const {
  return std::ssize(pools_[pool].free) + std::ssize(pools_[pool].unused);
}

int64_t PageTable::take(size_t pool) {
  auto& [all, free, unused] = pools_[pool];
  const int64_t page = free.empty() ? unused.extract(unused.begin()).mapped() : free.extract(free.begin()).value();
  if (const auto block = std::exchange(all[page].block, {})) {
    std::vector<std::optional<int64_t>>& pages = (*block)->second.pages;
    pages[pool].reset();
    if (std::ranges::none_of(pages, &std::optional<int64_t>::has_value)) blocks_.erase(*block);
  }
  all[page].users = 1;
  return page;
}

void PageTable::hold(size_t pool, int64_t page) {
  Page& held = pools_[pool].all[page];
  if (held.users++ == 0) pools_[pool].unused.erase(held.left_at);
}

void PageTable::drop(size_t pool, int64_t page) {
  auto& [all, free, unused] = pools_[pool];
  if (--all[page].users > 0) return;
  if (all[page].block) {
    unused.emplace(all[page].left_at = clock_++, page);
  } else {
    free.insert(page);
  }
}

const PageTable::Block* PageTable::find(uint64_t before, Tokens tokens) const {
  const auto found = blocks_.find(key_of(before, tokens));
  return found == blocks_.end() ? nullptr : &found->second;
}

uint64_t PageTable::remember(uint64_t before, Tokens tokens, std::span<const int64_t> pages) {
  const auto entry = blocks_.try_emplace(key_of(before, tokens), Block{clock_++}).first;
  Block& block = entry->second;
  block.pages.resize(pools_.size());
  for (size_t pool = 0; pool < pools_.size(); ++pool) {
    if (block.pages[pool]) continue;
    block.pages[pool] = pages[pool];
    pools_[pool].all[pages[pool]].block = entry;
  }
  return block.id;
}

PageTable::Blocks::key_type PageTable::key_of(uint64_t before, Tokens tokens) {
  Blocks::key_type key{before, {}};
  std::ranges::copy(tokens, key.second.begin());
  return key;
}

}  // namespace burnish
