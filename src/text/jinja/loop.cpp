#include "text/jinja/loop.h"

#include <utility>

namespace burnish::jinja {

Loop::Loop(Heap& heap, Values items, const Filter* filter, Site site) : filter_(filter), site_(site) {
  (filter == nullptr ? accepted_ : untested_) = items;
  room_ = heap.array<Value>(untested_.size());
}

bool Loop::advance() {
  if (!has(passes_ + 1)) return false;
  ++passes_;
  return true;
}

void Loop::finish() {
  untested_ = {};
  filter_ = nullptr;
}

int64_t Loop::length() {
  has(SIZE_MAX);
  return std::ssize(accepted_);
}

Value Loop::attribute(std::string_view name) {
  const auto passes = static_cast<int64_t>(passes_);
  if (name == "index0") return Value(passes - 1);
  if (name == "index") return Value(passes);
  if (name == "first") return Value(passes == 1);
  if (name == "last") return Value(!has(passes_ + 1));
  if (name == "length") return Value(length());
  if (name == "revindex") return Value(length() - passes + 1);
  if (name == "revindex0") return Value(length() - passes);
  if (name == "previtem" && passes > 1) return accepted_[passes_ - 2];
  if (name == "nextitem" && has(passes_ + 1)) return accepted_[passes_];
  if (name == "depth") return Value(site_.depth + 1);
  if (name == "depth0") return Value(site_.depth);
  return {};
}

Value Loop::exchange_watched(Value watched) { return std::exchange(watched_, watched); }

bool Loop::has(size_t count) {
  while (accepted_.size() < count && !untested_.empty()) {
    const Value candidate = untested_.front();
    untested_ = untested_.subspan(1);
    if (!(*filter_)(candidate)) continue;
    room_[accepted_.size()] = candidate;
    accepted_ = room_.first(accepted_.size() + 1);
  }
  return accepted_.size() >= count;
}

}  // namespace burnish::jinja
