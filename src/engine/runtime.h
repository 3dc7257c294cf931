#pragma once

#include <optional>
#include <string>

#include "core/options.h"
#include "ops/kernels.h"
#include "store/quantization.h"

namespace burnish {

/// Where and in what precision a model runs.
struct RuntimeOptions {
  std::optional<DType> named_dtype;
  bool bf16 = false;
  bool fp16 = false;
  std::string device_name = "auto";
  bool plain = false;
  Quantization quantization;

  void declare(OptionTable& table);

  /// Throws InputError for a device that this build cannot use, and for options that contradict each other.
  void check() const;

  /// The type in which weights are stored and saved. On cpu and sim, the arithmetic is fp32 whatever this is.
  [[nodiscard]] DType dtype() const;
  [[nodiscard]] at::Device device() const;
  [[nodiscard]] const Kernels& kernels() const { return kernels_on(device()); }
  [[nodiscard]] const Kernels& kernels_on(at::Device where) const {
    return plain || !where.is_cpu() ? plain_kernels() : cpu_kernels();
  }
};

/// Declares the option "dtype", whose value auto is none.
void declare_dtype(OptionTable& table, std::optional<DType>& dtype, std::string help);

/// Gives libtorch the cores that this process may use, and memory that is reused. Call it once, before any tensor work.
void prepare_process();

}  // namespace burnish
