#pragma once

#include <optional>
#include <string>
#include <vector>

#include "comm/world.h"
#include "engine/runtime.h"
#include "model/config.h"
#include "ops/kernels/self_check.h"
#include "store/placement.h"

namespace burnish {

struct GpuSupport {
  bool is_built = false;
  /// Those that this process can use.
  int count = 0;
};

struct DeviceSummary {
  std::string name;
  int64_t free_bytes = 0;
};

GpuSupport gpu_support();
DeviceSummary summarise(at::Device device);
/// The most that tensors have taken. The CPU keeps no such count.
std::optional<int64_t> peak_bytes_on(at::Device device);

/// Throws InputError if a GPU of the runtime's compute capability cannot compute in its dtype.
void check_dtype(const RuntimeOptions& runtime);

// Taking a device into use. All ranks must make each of these calls.

/// On cuda, gives this rank a GPU of its own. Throws InputError when there is none for it.
void claim_device(RuntimeOptions& runtime, const World& world);

/// Compares `fast` with the plain kernels, and has the runtime use just those parts that pass on every rank.
/// Returns the first rank's fault for each part that does not.
std::vector<KernelCheck> vet_kernels(RuntimeOptions& runtime, std::shared_ptr<const Kernels> fast, const Group& ranks,
                                     const Warn& warn, const KernelShapes* shapes = nullptr);

/// The runtime's kernels, before any check.
std::shared_ptr<const Kernels> unchecked_kernels(const RuntimeOptions& runtime);

/// What a job does first: it claims its device and, if it computes as a GPU does, vets the kernels.
void start_device(RuntimeOptions& runtime, const World& world, const Warn& warn);

/// Once the model is known: vets those kernels again, at its shapes.
void vet_for_model(RuntimeOptions& runtime, const DecoderConfig& config, const Group& ranks, const Warn& warn);

/// The ranks of a world, in this many pipeline stages. Their GPUs are linked.
Ranks arrange_ranks(const World& world, int stages, const RuntimeOptions& runtime = {.device_name = "cpu"},
                    const Warn& warn = {});

/// Makes the groups of the mesh that a plan has put those ranks on.
void connect_mesh(Ranks& ranks, const World& world, const RuntimeOptions& runtime = {.device_name = "cpu"},
                  const Warn& warn = {});

}  // namespace burnish
