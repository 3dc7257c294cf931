#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "text/jinja/heap.h"
#include "text/jinja/value.h"

namespace burnish::jinja {

struct For;
struct Scope;

/// The state of a `for` loop, which templates see as `loop`.
class Loop {
 public:
  using Filter = std::function<bool(Value)>;

  /// Where a recursive loop starts again when it is called.
  struct Site {
    const For* statement;
    Scope* scope;
    int64_t depth;
  };

  /// `filter` may be null. It sees an item only when that item is needed, because the body may change what it reads.
  Loop(Heap& heap, Values items, const Filter* filter, Site site);

  /// Moves to the next item, or returns false.
  bool advance();
  /// Lets go of the filter, since the loop may outlive its statement in a namespace.
  void finish();

  [[nodiscard]] Value item() const { return accepted_[passes_ - 1]; }
  [[nodiscard]] size_t index() const { return passes_ - 1; }
  [[nodiscard]] const Site& site() const { return site_; }
  int64_t length();
  /// `loop.first` and its like; absent for an unknown name.
  Value attribute(std::string_view name);
  /// Stores the arguments of `loop.changed`, and returns those of the call before.
  Value exchange_watched(Value watched);

 private:
  /// Whether at least `count` items pass the filter.
  bool has(size_t count);

  Values accepted_;
  Values untested_;
  std::span<Value> room_;
  const Filter* filter_;
  Site site_;
  size_t passes_ = 0;
  Value watched_;
};

}  // namespace burnish::jinja
