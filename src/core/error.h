#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace burnish {

/// A failure that the user is told about: what went wrong and where, and what to do about it. Exit status 1.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& problem, const std::string& remedy = "");

  [[nodiscard]] const std::string& problem() const { return problem_; }
  [[nodiscard]] const std::string& remedy() const { return remedy_; }

 private:
  std::string problem_;
  std::string remedy_;
};

/// A failure caused by the user's options or files. Exit status 2.
class InputError : public Error {
 public:
  using Error::Error;

  /// The same error with a place, such as "train.jsonl:38", in front.
  [[nodiscard]] InputError at(std::string_view place) const;
};

/// Throws std::logic_error when one of the program's own invariants does not hold.
void require(bool condition, std::string_view invariant);

}  // namespace burnish
