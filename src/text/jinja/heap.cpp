#include "text/jinja/heap.h"

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"

namespace burnish::jinja {

void fail_bound(std::string_view excess) {
  throw InputError(fmt::format("the template {}.", excess),
                   "Shorten the chat, or look for a runaway loop or recursion in the template.");
}

void check_string_size(size_t bytes) {
  if (bytes > max_string_bytes) fail_bound(fmt::format("makes more than {} MiB of text", max_string_bytes >> 20));
}

void Heap::spend_on(Value value) {
  if (value.is_string()) spend(value.bytes().size() / 4 + value.text().marks.size());
  if (value.is(Kind::sequence)) spend(value.sequence().items.size());
  if (value.is(Kind::dict)) spend(value.mapping().entries.size());
}

Value Heap::string(std::string_view bytes, std::span<const Mark> marks) {
  check_string_size(bytes.size());
  const std::span<char> owned = copy<char>(bytes);
  return Value(make(Text{.bytes = {owned.data(), owned.size()}, .marks = copy(marks)}));
}

void Heap::fail_memory() { fail_bound(fmt::format("needs more than {} MiB of memory", max_heap_bytes >> 20)); }

void Heap::fail_nesting() { fail_bound(fmt::format("nests more than {} levels deep", with_commas(max_nesting))); }

void Heap::fail_steps() { fail_bound(fmt::format("takes more than {} steps", with_commas(max_steps))); }

}  // namespace burnish::jinja
