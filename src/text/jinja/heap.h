#pragma once

#include <algorithm>
#include <cstdint>
#include <ctime>
#include <initializer_list>
#include <memory>
#include <memory_resource>
#include <span>
#include <string_view>
#include <type_traits>

#include "text/jinja/value.h"

namespace burnish::jinja {

// Templates come with downloaded models, so none may hang or exhaust the machine.
constexpr int64_t max_steps = 100'000'000;
constexpr int max_nesting = 1000;
constexpr size_t max_string_bytes = size_t{64} << 20;
constexpr size_t max_heap_bytes = size_t{512} << 20;

/// Throws the InputError for a template that went past a bound: "the template `excess`."
[[noreturn]] void fail_bound(std::string_view excess);

/// Throws when a string of this size would be too long.
void check_string_size(size_t bytes);

/// The memory and the budget of one rendering. Values are never freed one by one but all at once with the heap,
/// so copying one is free, and cycles among them leak nothing.
class Heap {
 public:
  /// What `strftime_now` shows.
  std::time_t now = 0;

  /// Counts one level of recursion while it lives.
  class Nesting {
   public:
    explicit Nesting(Heap& heap) : heap_(heap) {
      heap.spend(1);
      if (heap.nesting_ == max_nesting) fail_nesting();
      ++heap.nesting_;
    }
    Nesting(const Nesting&) = delete;
    Nesting& operator=(const Nesting&) = delete;
    ~Nesting() { --heap_.nesting_; }

   private:
    Heap& heap_;
  };

  /// A step is about the work of evaluating one name or operator.
  void spend(size_t steps) {
    steps_ += steps;
    if (steps_ > max_steps) fail_steps();
  }
  /// Spends what one pass over a string, sequence or dict takes.
  void spend_on(Value value);

  template <class T>
  T* make(const T& object) {
    return std::construct_at(allocate<T>(1), object);
  }
  template <class T>
  std::span<T> array(size_t count) {
    T* first = allocate<T>(count);
    std::uninitialized_default_construct_n(first, count);
    return {first, count};
  }
  template <class T>
  std::span<T> copy(std::span<const T> objects) {
    T* first = allocate<T>(objects.size());
    std::uninitialized_copy(objects.begin(), objects.end(), first);
    return {first, objects.size()};
  }

  /// A string with a copy of the bytes and marks.
  Value string(std::string_view bytes, std::span<const Mark> marks = {});
  /// A string whose bytes outlive the heap.
  Value borrow(std::string_view bytes) { return Value(make(Text{.bytes = bytes})); }
  /// A sequence with a copy of the items.
  Value sequence(Values items, Form form = Form::list) { return view(copy(items), form); }
  /// A sequence of items that are in this heap already.
  Value view(Values items, Form form = Form::list) { return Value(make(Sequence{.items = items, .form = form})); }
  Value tuple(std::initializer_list<Value> items) { return sequence(items, Form::tuple); }

 private:
  template <class T>
  T* allocate(size_t count) {
    static_assert(std::is_trivially_destructible_v<T>, "the heap runs no destructors");
    if (count > (max_heap_bytes - bytes_) / sizeof(T)) fail_memory();
    bytes_ += count * sizeof(T);
    return static_cast<T*>(memory_.allocate(std::max<size_t>(count * sizeof(T), 1), alignof(T)));
  }

  [[noreturn]] static void fail_memory();
  [[noreturn]] static void fail_nesting();
  [[noreturn]] static void fail_steps();

  std::pmr::monotonic_buffer_resource memory_{size_t{16} << 10};
  size_t bytes_ = 0;
  uint64_t steps_ = 0;
  int nesting_ = 0;
};

}  // namespace burnish::jinja
