#include "io/formats/pickle.h"

#include <cstring>

#include <fmt/format.h>

#include "core/error.h"

// The opcodes are those of Python's module pickletools, for protocols 2 to 5.

namespace burnish {
namespace {

using Kind = Pickled::Kind;

/// A tensor takes about 30.
constexpr int64_t max_opcodes = 5'000'000;

[[noreturn]] void reject(std::string_view cause) { throw InputError(fmt::format("its pickle {}.", cause)); }

}  // namespace

const Pickled& Unpickler::next() {
  stack_.clear();
  marks_.clear();
  memo_.clear();
  for (int64_t count = 0; count < max_opcodes; ++count) {
    const char opcode = take(1)[0];
    if (opcode == '.') return top();
    run(opcode);
  }
  reject(fmt::format("has more than {} instructions", max_opcodes));
}

void Unpickler::run(unsigned char opcode) {
  const auto integer = [&](int64_t number) { push({.kind = Kind::integer, .number = number}); };
  const auto text = [&](size_t length_bytes) { push({.kind = Kind::text, .text = take(take_number(length_bytes))}); };
  const auto sequence = [&](std::vector<Pickled*> items) { push({.kind = Kind::sequence, .items = std::move(items)}); };
  switch (opcode) {
      // clang-format off
    case 0x80: take(1); return;  // PROTO
    case 0x95: take(8); return;  // FRAME
    case '(': return marks_.push_back(stack_.size());
    case 'N': case 0x88: case 0x89: return push({});  // None, True, False
    case 'G': take(8); return push({});  // A float
    case 'K': return integer(static_cast<int64_t>(take_number(1)));
    case 'M': return integer(static_cast<int64_t>(take_number(2)));
    case 'J': return integer(static_cast<int32_t>(take_number(4)));
    case 'U': case 'C': case 0x8c: return text(1);
    case 'T': case 'B': case 'X': return text(4);
    case ')': case ']': return sequence({});
    case 't': return sequence(pop_to_mark());
    case 0x85: case 0x86: case 0x87: return sequence(pop(opcode - 0x84));
    case '}': return push({.kind = Kind::dict});
    case 'a': return add(Kind::sequence, pop(1));
    case 'e': return add(Kind::sequence, pop_to_mark());
    case 's': return add(Kind::dict, pop(2));
    case 'u': return add(Kind::dict, pop_to_mark());
    case 'q': return remember(take_number(1));
    case 'r': return remember(take_number(4));
    case 0x94: return remember(memo_.size());
    case 'h': return recall(take_number(1));
    case 'j': return recall(take_number(4));
    case 'Q': return push({.kind = Kind::persistent, .items = pop(1)});
    case 'R': case 0x81: return call();
    case 'b': pop(1); return;  // BUILD sets attributes, which no weight is.
    // clang-format on
    case 0x8a: {  // LONG1
      const std::string_view digits = take(take_number(1));
      if (digits.size() > sizeof(int64_t)) return push({});
      int64_t number = !digits.empty() && static_cast<signed char>(digits.back()) < 0 ? -1 : 0;
      digits.copy(reinterpret_cast<char*>(&number), digits.size());
      return integer(number);
    }
    case 'c': {
      const std::string_view module = take_line();
      return push({.kind = Kind::global, .text = take_line(), .module = module});
    }
    case 0x93: {  // STACK_GLOBAL
      const std::vector<Pickled*> names = pop(2);
      return push({.kind = Kind::global, .text = names[1]->text, .module = names[0]->text});
    }
    default:
      reject(fmt::format("has the instruction 0x{:02x}, which no file of weights needs", opcode));
  }
}

std::string_view Unpickler::take(uint64_t count) {
  if (count > rest_.size()) reject("ends early");
  const std::string_view taken = rest_.substr(0, count);
  rest_.remove_prefix(count);
  return taken;
}

std::string_view Unpickler::take_line() {
  const std::string_view line = take(rest_.find('\n'));
  take(1);
  return line;
}

uint64_t Unpickler::take_number(size_t bytes) {
  uint64_t number = 0;
  take(bytes).copy(reinterpret_cast<char*>(&number), bytes);
  return number;
}

void Unpickler::push(Pickled value) { stack_.push_back(&values_.emplace_back(std::move(value))); }

Pickled& Unpickler::top() {
  if (stack_.empty()) reject("is damaged");
  return *stack_.back();
}

std::vector<Pickled*> Unpickler::pop(size_t count) {
  if (count > stack_.size()) reject("is damaged");
  std::vector items(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
  stack_.resize(stack_.size() - count);
  return items;
}

std::vector<Pickled*> Unpickler::pop_to_mark() {
  if (marks_.empty()) reject("is damaged");
  const size_t mark = marks_.back();
  marks_.pop_back();
  return pop(stack_.size() - mark);
}

void Unpickler::add(Kind kind, const std::vector<Pickled*>& items) {
  if (kind == Kind::dict && items.size() % 2 != 0) reject("is damaged");
  // Any other container is of a class that we do not know, and is refused if it matters.
  if (top().kind == kind) top().items.insert(top().items.end(), items.begin(), items.end());
}

void Unpickler::remember(uint64_t index) {
  if (index > max_opcodes) reject("is damaged");
  if (index >= memo_.size()) memo_.resize(index + 1);
  memo_[index] = &top();
}

void Unpickler::recall(uint64_t index) {
  if (index >= memo_.size() || memo_[index] == nullptr) reject("is damaged");
  stack_.push_back(memo_[index]);
}

void Unpickler::call() {
  std::vector<Pickled*> parts = pop(2);
  if (!parts[0]->names("collections", "OrderedDict")) return push({.kind = Kind::call, .items = std::move(parts)});
  if (!parts[1]->items.empty()) reject("was written by Python 2");
  push({.kind = Kind::dict});
}

}  // namespace burnish
