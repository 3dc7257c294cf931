#include "ops/layout.h"

#include <algorithm>

#include "core/error.h"
#include "ops/transfers.h"

namespace burnish {

Run LayoutBuilder::append(std::span<const TokenId> tokens, int64_t position, std::optional<bool> is_long) {
  const Run run{.row = std::ssize(tokens_), .length = std::ssize(tokens), .position = position};
  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
  for (int64_t i = 0; i < run.length; ++i) positions_.push_back(position + i);
  if (is_long) is_long_.insert(is_long_.end(), tokens.size(), *is_long ? 1 : 0);
  return run;
}

size_t LayoutBuilder::add(const Segment& segment) {
  std::vector<Run> keys;
  if (segment.prefix) keys = spans_.at(*segment.prefix).keys;
  const Run run = append(segment.tokens, keys.empty() ? 0 : keys.back().position + keys.back().length, segment.is_long);
  keys.push_back(run);
  spans_.push_back({.queries = run, .keys = std::move(keys)});

  if (segment.dropout_key) {
    for (int64_t i = 0; i < run.length; ++i) {
      dropout_keys_.push_back(static_cast<uint32_t>(segment.dropout_key->bits(run.position + i)));
    }
  }
  return spans_.size() - 1;
}

size_t LayoutBuilder::add_cached(std::span<const TokenId> tokens, std::vector<Run> rows, std::optional<bool> is_long) {
  const Run run = append(tokens, rows.back().position + rows.back().length - std::ssize(tokens), is_long);
  for (const auto& [row, length, position] : rows) {
    for (int64_t i = std::max<int64_t>(0, run.position - position); i < length; ++i) cache_rows_.push_back(row + i);
  }
  spans_.push_back({.queries = run, .keys = std::move(rows)});
  return spans_.size() - 1;
}

size_t LayoutBuilder::add_stored(std::span<const TokenId> tokens, const std::vector<Run>& rows) {
  const size_t segment = add_cached(tokens, rows);
  spans_.back().keys = {spans_.back().queries};
  return segment;
}

LayoutBuilder& LayoutBuilder::source() {
  if (!source_) source_ = std::make_unique<LayoutBuilder>();
  return *source_;
}

void LayoutBuilder::read_source(size_t segment, std::vector<Run> keys) {
  source();
  source_spans_.push_back({.queries = spans_.at(segment).queries, .keys = std::move(keys)});
}

void LayoutBuilder::score(size_t segment, int64_t offset, TokenId target) {
  const Run& run = spans_.at(segment).queries;
  require(offset >= 0 && offset < run.length, "a scored position lies in its segment");
  scored_.push_back(run.row + offset);
  targets_.push_back(target);
}

void LayoutBuilder::sample_after(size_t segment) {
  const Run& run = spans_.at(segment).queries;
  scored_.push_back(run.row + run.length - 1);
}

Layout LayoutBuilder::build(at::Device device) const {
  const auto as_tensor = [&](const std::vector<int64_t>& values) {
    return upload(at::tensor(values, at::kLong), device);
  };
  const auto if_used = [&](const std::vector<int64_t>& values, const std::vector<int64_t>& beside) {
    require(values.empty() || values.size() == beside.size(), "the segments of a layout are of one kind");
    return values.size() == beside.size() ? as_tensor(values) : Tensor();
  };
  const auto index_of = [&](const std::vector<AttentionSpan>& spans) {
    return device.is_cpu() || spans.empty() ? nullptr : std::make_shared<const SpanIndex>(spans, device);
  };
  return {.tokens_T = as_tensor(tokens_),
          .positions_T = as_tensor(positions_),
          .spans = spans_,
          .scored_N = as_tensor(scored_),
          .targets_N = if_used(targets_, scored_),
          .dropout_keys_T = if_used(dropout_keys_, tokens_),
          .is_long_T = if_used(is_long_, tokens_),
          .cache_rows_T = if_used(cache_rows_, tokens_),
          .source = source_ ? std::make_shared<const Layout>(source_->build(device)) : nullptr,
          .source_spans = source_spans_,
          .index = index_of(spans_),
          .source_index = index_of(source_spans_)};
}

}  // namespace burnish
