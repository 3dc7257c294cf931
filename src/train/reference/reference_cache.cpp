#include "train/reference/reference_cache.h"

#include <cstring>

#include "io/files/digest.h"

// The bytes are the hash of all that follows it, and then for each group its key, a 64-bit count, and that many floats.
// Hashes are SHA-256 in hexadecimal.

namespace burnish {
namespace {

constexpr size_t hash_size = 64;

template <class T>
std::string_view raw(std::span<const T> items) {
  return {reinterpret_cast<const char*>(items.data()), items.size_bytes()};
}

std::string hash_of(std::string_view text) {
  Digest digest(Digest::Kind::sha256);
  digest.add(text);
  return std::move(digest).finish();
}

std::string key_of(Examples group) {
  std::string text;
  for (const Example* example : group) {
    text += std::to_string(example->length()) + " ";
    text += raw<TokenId>(example->tokens);
    text += raw<uint8_t>(example->is_target);
  }
  return hash_of(text);
}

}  // namespace

LogProbCache::LogProbCache(std::string_view saved) {
  const auto take = [&](size_t count) {
    const std::string_view start = saved.substr(0, count);
    saved.remove_prefix(start.size());
    return start;
  };
  if (const std::string_view hash = take(hash_size); hash != hash_of(saved)) return;
  while (saved.size() >= hash_size + sizeof(uint64_t)) {
    const std::string key(take(hash_size));
    uint64_t count = 0;
    std::memcpy(&count, take(sizeof count).data(), sizeof count);
    if (count > saved.size() / sizeof(float)) return;
    std::vector<float>& values = entries_[key] = std::vector<float>(count);
    take(count * sizeof(float)).copy(reinterpret_cast<char*>(values.data()), count * sizeof(float));
  }
}

std::string LogProbCache::bytes() const {
  std::string text(hash_size, ' ');
  for (const auto& [key, values] : entries_) {
    const uint64_t count = values.size();
    text.append(key).append(raw(std::span(&count, 1))).append(raw<float>(values));
  }
  text.replace(0, hash_size, hash_of(std::string_view(text).substr(hash_size)));
  return text;
}

std::vector<const Example*> LogProbCache::missing(const Batch& batch) const {
  std::vector<const Example*> examples;
  for (size_t i = 0; i < batch.groups(); ++i) {
    if (!entries_.contains(key_of(batch.group(i)))) std::ranges::copy(batch.group(i), std::back_inserter(examples));
  }
  return examples;
}

void LogProbCache::add(const Batch& batch, const Tensor& log_probs_N) {
  const Tensor values = log_probs_N.to(at::kFloat).contiguous();
  const auto* next = values.const_data_ptr<float>();
  for (size_t i = 0; i < batch.groups(); ++i) {
    const float* first = next;
    for (const Example* example : batch.group(i)) next += example->target_count();
    entries_[key_of(batch.group(i))].assign(first, next);
  }
}

Tensor LogProbCache::log_probs_N(const Batch& batch) const {
  std::vector<float> all;
  for (size_t i = 0; i < batch.groups(); ++i) {
    std::ranges::copy(entries_.at(key_of(batch.group(i))), std::back_inserter(all));
  }
  return at::tensor(all, at::kFloat);
}

}  // namespace burnish
