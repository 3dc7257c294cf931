#include "data/rows.h"

#include <span>
#include <type_traits>
#include <utility>

#include "core/error.h"

// A record is its row's examples in turn: numbers as they are in memory, and each list after its length.

namespace burnish {
namespace {

template <class E, class Visit>
void for_each_field(E& example, const Visit& visit) {
  std::apply([&](auto&... fields) { (visit(fields), ...); },
             std::tie(example.tokens, example.is_target, example.line, example.margin, example.desirable,
                      example.branches_off, example.cut_off, example.side_input.tokens, example.record));
}

template <class T>
void put(const T& value, Spool& out) {
  if constexpr (std::is_arithmetic_v<T>) {
    out.append({reinterpret_cast<const char*>(&value), sizeof value});
  } else {
    put(static_cast<uint32_t>(value.size()), out);
    out.append({reinterpret_cast<const char*>(value.data()), std::span(value).size_bytes()});
  }
}

void take_bytes(void* place, size_t size, std::string_view& rest) {
  require(size <= rest.size(), "a row's record is whole");
  rest.remove_prefix(rest.copy(static_cast<char*>(place), size));
}

template <class T>
void take(T& value, std::string_view& rest) {
  if constexpr (std::is_arithmetic_v<T>) {
    take_bytes(&value, sizeof value, rest);
  } else {
    uint32_t size = 0;
    take(size, rest);
    value.resize(size);
    take_bytes(value.data(), std::span(value).size_bytes(), rest);
  }
}

/// Checkpoints hold the fingerprints of rows without the later fields, so unset ones must add nothing.
void add_to_fingerprint(const Row& row, Digest& digest) {
  const auto add_size = [&](int64_t size) { digest.add(std::as_bytes(std::span(&size, 1))); };
  add_size(std::ssize(row));
  for (const Example& example : row) {
    add_size(example.length());
    digest.add(std::as_bytes(std::span(example.tokens)));
    digest.add(std::as_bytes(std::span(example.is_target)));
    if (!example.side_input.empty()) add_size(-2 - example.side_input.rows());
    digest.add(std::as_bytes(std::span(example.side_input.tokens)));
    digest.add(example.record);
    if (example.margin == 0 && !example.desirable && example.cut_off.empty()) continue;
    add_size(example.desirable ? -1 : -2);  // No size is negative.
    digest.add(std::as_bytes(std::span(&example.margin, 1)));
    add_size(std::ssize(example.cut_off));
    digest.add(std::as_bytes(std::span(example.cut_off)));
  }
}

}  // namespace

Rows::Rows(const std::vector<Row>& rows) {
  RowWriter out({});
  for (const Row& row : rows) out.add(row);
  *this = std::move(out).finish();
}

Rows::Rows(Bytes records, Bytes ends, Summary summary, Path scratch)
    : records_(std::move(records)),
      ends_(std::move(ends)),
      summary_(std::move(summary)),
      scratch_(std::move(scratch)) {}

Row Rows::operator[](int64_t index) const {
  require(index >= 0 && index < size(), "a row exists");
  std::string_view bounds = ends_.view().substr((index == 0 ? 0 : index - 1) * sizeof(int64_t));
  int64_t begin = 0;
  int64_t end = 0;
  ends_.touched(bounds.substr(0, sizeof begin));
  if (index > 0) take(begin, bounds);
  take(end, bounds);

  std::string_view record = records_.view().substr(begin, end - begin);
  records_.touched(record);
  Row row;
  while (!record.empty()) for_each_field(row.emplace_back(), [&](auto& field) { take(field, record); });
  return row;
}

RowWriter Rows::writer() const { return RowWriter(scratch_); }

Rows Rows::filtered(const std::function<bool(Row&)>& keep) const {
  RowWriter out = writer();
  for (Row row : *this) {
    if (keep(row)) out.add(row);
  }
  return std::move(out).finish();
}

void RowWriter::add(const Row& row) {
  for (const Example& example : row) {
    for_each_field(example, [&](const auto& field) { put(field, records_); });
    summary_.tokens += example.total_length();
    summary_.targets += example.target_count();
  }
  put(records_.size(), ends_);
  add_to_fingerprint(row, digest_);
}

Rows RowWriter::finish() && {
  summary_.fingerprint = std::move(digest_).finish();
  return {std::move(records_).finish(), std::move(ends_).finish(), std::move(summary_), scratch_};
}

}  // namespace burnish
