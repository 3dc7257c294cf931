#pragma once

#include <array>
#include <complex>
#include <cstdint>
#include <optional>
#include <string_view>

namespace burnish::answers {

/// A number, or a formula in some variables, known by its values at a few fixed points. Two formulas that agree at all
/// of them are taken for the same, so no algebra is needed. What has no value, such as 1/0, equals nothing.
class Scalar {
 public:
  using Complex = std::complex<long double>;

  explicit Scalar(int64_t integer);
  /// Such as "12", ".5" or "1.5e-3".
  static Scalar decimal(std::string_view text);
  /// A variable, or one of the constants "\pi", "e" and "i".
  static Scalar symbol(std::string_view name);

  Scalar operator-() const { return Scalar(-1) * *this; }
  Scalar operator+(const Scalar& other) const;
  Scalar operator-(const Scalar& other) const { return *this + -other; }
  Scalar operator*(const Scalar& other) const;
  Scalar operator/(const Scalar& other) const { return *this * other.power(Scalar(-1)); }
  [[nodiscard]] Scalar power(const Scalar& exponent) const;
  /// An odd root of a negative number is real.
  [[nodiscard]] Scalar root(const Scalar& degree) const;
  [[nodiscard]] Scalar factorial() const;
  [[nodiscard]] Scalar through(Complex (*function)(Complex)) const;

  bool operator==(const Scalar& other) const;
  [[nodiscard]] bool is_constant() const;
  /// Whether it is a real constant above zero.
  [[nodiscard]] bool is_positive() const;

 private:
  struct Sample {
    Complex value;
    /// The exact value modulo a prime, while only rational operations made it. This tells 2^100 from 2^100 + 1.
    std::optional<uint64_t> residue;

    [[nodiscard]] bool is_finite() const;
    [[nodiscard]] std::optional<int64_t> as_integer() const;
    [[nodiscard]] bool matches(const Sample& other) const;
  };

  template <class Operation>
  [[nodiscard]] Scalar with(const Scalar& other, Operation operation) const;

  std::array<Sample, 8> samples_;
};

}  // namespace burnish::answers
