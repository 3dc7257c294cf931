#pragma once

#include <cstdint>
#include <deque>
#include <string_view>
#include <vector>

namespace burnish {

/// A value of a Python pickle, as data. Where Python would import or call something, this only notes what.
struct Pickled {
  enum class Kind { other, integer, text, sequence, dict, global, call, persistent };

  Kind kind = Kind::other;
  int64_t number = 0;
  /// Of a text, or the name of a global.
  std::string_view text;
  /// Of a global.
  std::string_view module;
  /// A sequence's items; a dict's keys and values in turn; a call's function and arguments; a persistent id.
  std::vector<Pickled*> items;

  [[nodiscard]] bool names(std::string_view its_module, std::string_view name) const {
    return kind == Kind::global && module == its_module && text == name;
  }
};

/// Reads pickles that follow one another. It runs no code. Their values live as long as it and the bytes do.
class Unpickler {
 public:
  explicit Unpickler(std::string_view bytes) : rest_(bytes) {}

  /// Throws InputError for one that is damaged, too large, or of a kind that torch.save does not write.
  const Pickled& next();
  /// What follows the last one.
  [[nodiscard]] std::string_view rest() const { return rest_; }

 private:
  void run(unsigned char opcode);
  std::string_view take(uint64_t count);
  std::string_view take_line();
  uint64_t take_number(size_t bytes);
  void push(Pickled value);
  Pickled& top();
  std::vector<Pickled*> pop(size_t count);
  std::vector<Pickled*> pop_to_mark();
  void add(Pickled::Kind kind, const std::vector<Pickled*>& items);
  void remember(uint64_t index);
  void recall(uint64_t index);
  void call();

  std::string_view rest_;
  std::deque<Pickled> values_;
  std::vector<Pickled*> stack_;
  std::vector<size_t> marks_;
  std::vector<Pickled*> memo_;
};

}  // namespace burnish
