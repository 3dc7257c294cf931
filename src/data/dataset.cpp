#include "data/dataset.h"

#include <span>

#include "io/digest.h"

namespace burnish {

int64_t Dataset::token_count() const {
  int64_t count = 0;
  for (const Row& row : rows) {
    for (const Example& example : row) count += example.length();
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
    }
  }
  return std::move(digest).finish();
}

}  // namespace burnish
