#include "data/answers/scalar.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>

#include "core/random.h"

namespace burnish::answers {
namespace {

using Complex = Scalar::Complex;

/// The largest prime below 2^63, so that the sum of two residues fits.
constexpr uint64_t prime = (uint64_t{1} << 63) - 25;
/// A little more than the rounding of a double that a data set printed.
constexpr long double tolerance = 1e-14L;
/// What a long double's rounding leaves of a sum that should be zero, as a share of its terms.
constexpr long double rounding = 1e-17L;
constexpr size_t digits_of_double = 15;
constexpr int64_t largest_factorial = 1500;
const Complex undefined(NAN, 0);

uint64_t residue_of(int64_t integer) {
  return integer < 0 ? prime - static_cast<uint64_t>(-integer) : static_cast<uint64_t>(integer);
}

uint64_t times(uint64_t a, uint64_t b) { return static_cast<uint64_t>(__uint128_t{a} * b % prime); }

template <class Number, class Multiply>
Number raised(Number base, uint64_t exponent, Multiply multiply) {
  Number result = 1;
  for (; exponent > 0; exponent /= 2, base = multiply(base, base)) {
    if (exponent % 2 == 1) result = multiply(result, base);
  }
  return result;
}

/// A negative zero would put a negative number on the other side of the cut of roots and logarithms.
Complex on_principal_branch(Complex z) { return {z.real(), z.imag() == 0 ? 0 : z.imag()}; }

Complex without_rounding(Complex z, long double scale) { return std::abs(z) < rounding * scale ? 0 : z; }

}  // namespace

bool Scalar::Sample::is_finite() const { return std::isfinite(value.real()) && std::isfinite(value.imag()); }

std::optional<int64_t> Scalar::Sample::as_integer() const {
  if (!is_finite() || std::abs(value) > 1e12L) return std::nullopt;
  const int64_t integer = std::llround(value.real());
  return matches({static_cast<long double>(integer), residue_of(integer)}) ? std::optional(integer) : std::nullopt;
}

bool Scalar::Sample::matches(const Sample& other) const {
  const bool is_exact = residue && other.residue;
  if (is_exact && residue != other.residue) return false;
  if (!is_finite() || !other.is_finite()) return is_exact && is_finite() == other.is_finite();
  // Equal residues leave only a difference by a multiple of the prime to rule out.
  return std::abs(value - other.value) <= (is_exact ? 1e-6L : tolerance) * std::abs(other.value);
}

Scalar::Scalar(int64_t integer) { samples_.fill({static_cast<long double>(integer), residue_of(integer)}); }

template <class Operation>
Scalar Scalar::with(const Scalar& other, Operation operation) const {
  Scalar result(0);
  std::ranges::transform(samples_, other.samples_, result.samples_.begin(), operation);
  return result;
}

Scalar Scalar::decimal(std::string_view text) {
  const size_t end = std::min(text.find('e'), text.size());
  Sample digits{0, 0};
  size_t significant = 0;
  for (const char digit : text.substr(0, end)) {
    if (digit == '.') continue;
    digits = {digits.value * 10.0L + static_cast<long double>(digit - '0'),
              (times(*digits.residue, 10) + (digit - '0')) % prime};
    if (digits.value != 0.0L) ++significant;
  }
  const size_t point = text.find('.');
  Scalar exponent(point < end ? -static_cast<int64_t>(end - point - 1) : 0);
  if (end < text.size()) {
    const Scalar written = decimal(text.substr(text.find_first_not_of("+-", end + 1)));
    exponent = text[end + 1] == '-' ? exponent - written : exponent + written;
  }
  // So many digits are a float that a program printed, as 0.3333333333333333 for a third.
  if (point < end && significant >= digits_of_double && text[end - 1] != '0') digits.residue.reset();
  Scalar result(0);
  result.samples_.fill(digits);
  return result * Scalar(10).power(exponent);
}

Scalar Scalar::symbol(std::string_view name) {
  Scalar result(0);
  const RandomKey key = RandomKey(0).with(name);
  if (name == "i") {
    result.samples_.fill({Complex(0, 1), std::nullopt});
  } else if (name == "e" || name == "\\pi") {
    // No polynomial is zero at either, so any residue will do.
    result.samples_.fill(
        {name == "e" ? std::numbers::e_v<long double> : std::numbers::pi_v<long double>, key.bits(0) % prime});
  } else {
    // Both signs and several sizes, so that |x - 5| is neither x - 5 nor 5 - x. The last two points mix the signs.
    constexpr std::array scales = {1, -1, 4, -4, 60, -60, 1, 2};
    for (size_t point = 0; point < scales.size(); ++point) {
      const uint64_t bits = key.bits(point);
      const int sign = point >= 6 && bits % 2 == 1 ? -1 : 1;
      result.samples_[point] = {sign * scales[point] * (0.25L + std::ldexp(static_cast<long double>(bits), -64)),
                                bits % prime};
    }
  }
  return result;
}

Scalar Scalar::operator+(const Scalar& other) const {
  return with(other, [](const Sample& a, const Sample& b) {
    return Sample{without_rounding(a.value + b.value, std::abs(a.value)),
                  a.residue && b.residue ? std::optional((*a.residue + *b.residue) % prime) : std::nullopt};
  });
}

Scalar Scalar::operator*(const Scalar& other) const {
  return with(other, [](const Sample& a, const Sample& b) {
    return Sample{a.value * b.value,
                  a.residue && b.residue ? std::optional(times(*a.residue, *b.residue)) : std::nullopt};
  });
}

Scalar Scalar::power(const Scalar& exponent) const {
  return with(exponent, [](const Sample& base, const Sample& by) -> Sample {
    const std::optional<int64_t> integer = by.as_integer();
    if (base.value == 0.0L && base.residue.value_or(0) == 0) return by.value.real() > 0 ? base : Sample{undefined};
    if (!integer) return {std::pow(on_principal_branch(base.value), by.value)};
    const auto count = static_cast<uint64_t>(std::abs(*integer));
    Sample result{raised(base.value, count, std::multiplies())};
    if (base.residue) result.residue = raised(*base.residue, count, times);
    if (*integer >= 0) return result;
    // Fermat's little theorem gives the inverse.
    if (result.residue) result.residue = raised(*result.residue, prime - 2, times);
    return {1.0L / result.value, result.residue};
  });
}

Scalar Scalar::root(const Scalar& degree) const {
  return with(degree, [](const Sample& base, const Sample& by) -> Sample {
    if (base.value == 0.0L) return {0};
    const bool is_real = by.as_integer().value_or(0) % 2 != 0 && base.value.imag() == 0 && base.value.real() < 0;
    const long double sign = is_real ? -1 : 1;
    return {sign * std::pow(on_principal_branch(sign * base.value), 1.0L / by.value)};
  });
}

Scalar Scalar::factorial() const {
  return with(*this, [](const Sample& n, const Sample& /*same*/) -> Sample {
    const std::optional<int64_t> integer = n.as_integer();
    if (!integer) return {n.value.imag() == 0 ? std::tgamma(n.value.real() + 1) : undefined};
    if (*integer < 0 || *integer > largest_factorial) return {undefined};
    Sample result{1, 1};
    for (int64_t k = 2; k <= *integer; ++k)
      result = {result.value * static_cast<long double>(k), times(*result.residue, k)};
    return result;
  });
}

Scalar Scalar::through(Complex (*function)(Complex)) const {
  return with(*this, [&](const Sample& x, const Sample& /*same*/) {
    // The argument's rounding must not take a floor below a whole number, or sin(pi) away from zero.
    const std::optional<int64_t> integer = x.as_integer();
    const Complex argument = integer ? static_cast<long double>(*integer) : on_principal_branch(x.value);
    return Sample{without_rounding(function(argument), std::min(std::abs(argument), 100.0L))};
  });
}

bool Scalar::operator==(const Scalar& other) const {
  bool any = false;
  for (size_t point = 0; point < samples_.size(); ++point) {
    const Sample& a = samples_[point];
    const Sample& b = other.samples_[point];
    // Where both overflow, the other points decide.
    if (a.matches(b)) {
      any = true;
    } else if (a.is_finite() || b.is_finite()) {
      return false;
    }
  }
  return any;
}

bool Scalar::is_constant() const {
  return std::ranges::all_of(samples_, [&](const Sample& sample) { return sample.matches(samples_[0]); });
}

bool Scalar::is_positive() const {
  const Complex value = samples_[0].value;
  return is_constant() && value.real() > 0 && std::abs(value.imag()) <= tolerance * value.real();
}

}  // namespace burnish::answers
