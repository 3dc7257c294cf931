#include "store/weight_digest.h"

#include <algorithm>

#include "io/files/digest.h"

namespace burnish {
namespace {

void add_bytes(Digest& digest, const StoredTensor& tensor) {
  std::vector<std::byte> piece(std::min<int64_t>(tensor.info.bytes(), 1 << 22));
  for (int64_t done = 0; done < tensor.info.bytes(); done += std::ssize(piece)) {
    const auto bytes = std::span(piece).first(std::min(std::ssize(piece), tensor.info.bytes() - done));
    tensor.read(done, bytes);
    digest.add(bytes);
  }
}

}  // namespace

std::string digest_of(std::string_view text, const std::vector<const WeightSource*>& sources) {
  Digest all(Digest::Kind::sha256);
  all.add(text);
  for (const WeightSource* source : sources) {
    add_bytes(all, source->tensor);
    for (const auto& [name, part] : source->parts) add_bytes(all, part);
  }
  return std::move(all).finish();
}

}  // namespace burnish
