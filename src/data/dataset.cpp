#include "data/dataset.h"

#include <span>

#include "io/digest.h"

namespace burnish {

int64_t Dataset::token_count() const {
  int64_t count = 0;
  for (const Row& row : rows) {
    for (const Example& example : row) count += example.total_length();
  }
  return count;
}

int64_t Dataset::target_count() const {
  int64_t count = 0;
  for (const Row& row : rows) {
    for (const Example& example : row) count += example.target_count();
  }
  return count;
}

std::string Dataset::fingerprint() const {
  Digest digest(Digest::Kind::sha256);
  const auto add_size = [&](int64_t size) { digest.add(std::as_bytes(std::span(&size, 1))); };
  for (const Row& row : rows) {
    add_size(std::ssize(row));
    for (const Example& example : row) {
      add_size(example.length());
      digest.add(std::as_bytes(std::span(example.tokens)));
      digest.add(std::as_bytes(std::span(example.is_target)));
      // Checkpoints hold the fingerprints of rows without the other fields, so unset ones must add nothing.
      if (!example.source.empty()) add_size(-2 - std::ssize(example.source));
      digest.add(std::as_bytes(std::span(example.source)));
      digest.add(example.record);
      if (example.margin == 0 && !example.desirable && example.cut_off.empty()) continue;
      add_size(example.desirable ? -1 : -2);  // No size is negative.
      digest.add(std::as_bytes(std::span(&example.margin, 1)));
      add_size(std::ssize(example.cut_off));
      digest.add(std::as_bytes(std::span(example.cut_off)));
    }
  }
  return std::move(digest).finish();
}

}  // namespace burnish
