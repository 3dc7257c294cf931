#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/options.h"
#include "ops/kernels/kernels.h"
#include "store/quantization.h"

namespace burnish {

/// The three sets of kernels.
enum class Arithmetic { cpu, gpu, plain };

/// Tells the user of something that does not stop the job.
using Warn = std::function<void(const std::string&)>;

/// Where and in what precision a model runs.
struct RuntimeOptions {
  std::optional<DType> named_dtype;
  bool bf16 = false;
  bool fp16 = false;
  /// Of a CPU's products.
  std::optional<DType> named_matmul_dtype;
  std::string device_name = "auto";
  std::optional<Arithmetic> named_kernels;
  Quantization quantization;
  std::vector<std::string> gpu_ids;
  std::string backend = "nccl";
  bool deterministic = false;
  std::optional<int64_t> sim_memory;

  // No options: engine/devices.h sets them.

  /// The GPU in use, and its compute capability.
  at::Device gpu = {at::kCUDA, 0};
  int capability = 80;
  /// Whether every rank's processor multiplies in bf16.
  bool has_bf16 = cpu_has_bf16();
  /// The kernels that passed their self-check, with plain twins for the rest.
  std::shared_ptr<const Kernels> vetted;

  void declare(OptionTable& table);
  /// Those that choose the device and its kernels, and no more.
  void declare_device(OptionTable& table);

  /// Throws InputError for options that contradict each other.
  void check() const;

  /// The type in which weights are stored.
  [[nodiscard]] DType dtype() const;
  /// That of the activations. On cpu and sim it is fp32, unless the GPU's kernels are named.
  [[nodiscard]] DType activation_dtype() const;
  [[nodiscard]] at::Device device() const;
  [[nodiscard]] Arithmetic arithmetic() const;
  /// Whether the CPU's kernels round the factors of their products to bf16.
  [[nodiscard]] bool multiplies_in_bf16() const;
  /// What products round their factors to.
  [[nodiscard]] DType factor_dtype() const { return multiplies_in_bf16() ? at::kBFloat16 : activation_dtype(); }
  /// Whether a sampler's log-probs are those of a whole pass. In 16 bits, decoding rounds differently.
  [[nodiscard]] bool samples_as_it_scores() const {
    return arithmetic() != Arithmetic::gpu && activation_dtype() == at::kFloat && !multiplies_in_bf16();
  }
  [[nodiscard]] const Kernels& kernels() const;
  /// Those for an optimizer on the device, or on the host beside it.
  [[nodiscard]] const Kernels& kernels_on(at::Device where) const;
};

/// Declares the option "dtype", whose value auto is none.
void declare_dtype(OptionTable& table, std::optional<DType>& dtype, std::string help);

/// Gives libtorch the cores that this process may use, and memory that is reused. Call it once, before any tensor work.
void prepare_process();

}  // namespace burnish
