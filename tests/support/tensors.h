#pragma once

#include <gtest/gtest.h>

#include "ops/tensor.h"
#include "ops/weight.h"

namespace burnish::testing {

/// Whether no element differs by more than `tolerance` times the largest expected one.
inline ::testing::AssertionResult close(const Tensor& actual, const Tensor& expected, double tolerance = 1e-5) {
  if (actual.sizes() != expected.sizes()) {
    return ::testing::AssertionFailure() << "shape " << actual.sizes() << ", expected " << expected.sizes();
  }
  const Tensor wanted = expected.detach().to(at::kDouble);
  const auto error = (actual.detach().to(at::kDouble) - wanted).abs().max().item<double>();
  const auto scale = wanted.abs().max().item<double>();
  if (error <= tolerance * scale) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "off by " << error << " where the largest value is " << scale;
}

/// A trained weight that is leased for good, with a gradient of zeros.
inline Weight bound_weight(const Tensor& value, bool trained = true) {
  Weight weight({.name = "weight", .shape = value.sizes().vec(), .trained = trained});
  weight.bind(value.detach(), trained ? at::zeros_like(value) : Tensor());
  return weight;
}

}  // namespace burnish::testing
