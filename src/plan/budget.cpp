#include "plan/budget.h"

#include <algorithm>

#include "core/os/memory.h"
#include "ops/kernels/gpu/device.h"

namespace burnish {
namespace {

constexpr double mebibyte = 1 << 20;
/// The code that has yet to be paged in, the kernels' own buffers, and small tensors.
constexpr double growth = 28 * mebibyte;
constexpr double cuda_libraries = 1500 * mebibyte;
constexpr double cuda_context = 800 * mebibyte;

/// With `starting` more ranks yet to come, and `present` here already.
Budget find_here(const PlacementOptions& options, at::Device device, int present, int starting) {
  const auto resident = static_cast<double>(resident_memory());
  const double machine = options.host_memory ? static_cast<double>(*options.host_memory)
                                             : static_cast<double>(available_memory()) + present * resident;
  const double host = machine / (present + starting);
  const double found = device.is_cuda() ? static_cast<double>(gpu::available_bytes()) : host;
  return {.device = options.device_memory ? static_cast<double>(*options.device_memory) : found,
          .host = host,
          .process = resident + growth,
          .context = device.is_cuda() && options.device_memory ? cuda_context : 0};
}

}  // namespace

Budget Budget::agree(const PlacementOptions& options, at::Device device, const World& world) {
  Budget mine = find_here(options, device, world.ranks_on_this_machine(), 0);
  if (device.is_cuda() && !options.device_memory) {
    const std::string id = gpu::describe(device.index()).id;
    mine.device /= static_cast<double>(std::ranges::count(world.all().all_gather_text(id), id));
  }
  const auto least = [&](double bytes) { return static_cast<double>(world.all().least(static_cast<int64_t>(bytes))); };
  return {least(mine.device), least(mine.host), -least(-mine.process), mine.context};
}

Budget Budget::assumed(const PlacementOptions& options, at::Device device, int ranks, double unread_bytes) {
  Budget budget = find_here(options, device, 1, ranks - 1);
  budget.process += unread_bytes;
  return budget;
}

Budget Budget::assumed(const PlacementOptions& options, const GpuModel& gpu, int ranks, double unread_bytes) {
  return {
      .device = options.device_memory ? static_cast<double>(*options.device_memory) : gpu.gibibytes * 1024 * mebibyte,
      .host = static_cast<double>(options.host_memory.value_or(assumed_host_bytes * ranks)) / ranks,
      .process = static_cast<double>(resident_memory()) + unread_bytes + cuda_libraries,
      .context = cuda_context};
}

}  // namespace burnish
