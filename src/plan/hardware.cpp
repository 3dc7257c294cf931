#include "plan/hardware.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>

#include <fmt/format.h>

#include "ops/kernels/sim/device.h"

namespace burnish {
namespace {

// clang-format off
const std::array gpus = std::to_array<GpuModel>({
    {"T4",            75,  15,   65,   8.1,  320,  16, 16},
    {"V100",          70,  32,  125,  15.7,  900, 150, 16},
    {"RTX-3090",      86,  24,   71,  35.6,  936,  32, 32},
    {"RTX-4090",      89,  24,  165,  82.6, 1008,  32, 32},
    {"RTX-5090",     120,  32,  210, 104.8, 1792,  64, 64},
    {"RTX-PRO-6000", 120,  95,  504, 125,   1792,  64, 64},
    {"A6000",         86,  48,  155,  38.7,  768,  32, 32},
    {"L40S",          89,  45,  362,  91.6,  864,  32, 32},
    {"L40",           89,  45,  181,  90.5,  864,  32, 32},
    {"L4",            89,  22,  121,  30.3,  300,  32, 32},
    {"A100-40GB",     80,  40,  312,  19.5, 1555, 300, 32},
    {"A100-80GB",     80,  80,  312,  19.5, 2039, 300, 32},
    {"A10",           86,  22,  125,  31.2,  600,  32, 32},
    {"H100",          90,  80,  989,  67,   3350, 450, 64},
    {"H200",          90, 140,  989,  67,   4800, 450, 64},
    {"B200",         100, 179, 2250,  75,   7700, 900, 64},
    {"B300",         103, 268, 2250,  75,   7700, 900, 64},
});
// clang-format on

/// The shares of the published figures that a job is taken to reach.
constexpr double product_share = 0.65;
constexpr double transfer_share = 0.75;
/// The seconds that the host takes to launch a kernel.
constexpr double launch_latency = 2.5e-5;
/// Between machines: 100 Gb/s.
constexpr double usual_interconnect = 12.5e9;

/// Its multiprocessors are taken to do as much in a cycle as those of the known GPUs of its generation.
GpuModel by_clocks(const gpu::Description& device) {
  const int capability = device.capability;
  const double in_16_bits = capability == 80 ? 2048 : capability == 90 ? 4096 : capability / 10 == 10 ? 8192 : 512;
  const double in_fp32 = capability <= 80 ? 128 : 256;
  return {.name = device.name,
          .in_16_bits = std::round(in_16_bits * device.cycles / 1e12),
          .in_fp32 = std::round(in_fp32 * device.cycles / 1e12),
          .bandwidth = std::round(device.bandwidth / 1e9),
          .link = 32,
          .bus = 32};
}

/// The median time of `work`, which runs for about this long.
double time_of(const std::function<void()>& work, at::Device device, double seconds) {
  using Clock = std::chrono::steady_clock;
  std::vector<double> times;
  for (double spent = 0; spent < seconds || times.size() < 3;) {
    const auto start = Clock::now();
    work();
    if (device.is_cuda()) gpu::synchronize();
    times.push_back(std::chrono::duration<double>(Clock::now() - start).count());
    // The first run also touches its memory.
    if (times.size() > 1) spent += times.back();
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

double measure_bandwidth(at::Device device) {
  // Beyond any cache but the very largest.
  const Tensor x = at::ones({int64_t{1} << (device.is_cuda() ? 26 : 24)}, device);
  return 2 * static_cast<double>(x.nbytes()) / time_of([&] { x.mul_(1.0); }, device, 0.03);
}

/// What an op on the CPU spends on dispatch, views and allocations.
double measure_latency() {
  // Fitted to the time of a block in decoding with a narrow Llama.
  constexpr double dispatches_per_op = 9;
  constexpr int ops = 150;
  const Tensor x = at::ones({8});
  const auto add = [&] {
    for (int i = 0; i < ops; ++i) static_cast<void>(x + x);
  };
  return dispatches_per_op * time_of(add, at::kCPU, 0.005) / ops;
}

double measure_few_rows_penalty(const RuntimeOptions& runtime, const Hardware& rates, int sharers) {
  constexpr int64_t rows = 8, width = 1024;
  // As many bytes as the bandwidth was measured on.
  const bool in_bf16 = runtime.multiplies_in_bf16();
  const std::vector<Tensor> weights =
      at::ones({in_bf16 ? 32 : 16, width, width}, in_bf16 ? at::kBFloat16 : at::kFloat).unbind();
  const Kernels& kernels = runtime.kernels().for_sampling();
  const Tensor x = at::ones({rows, width}), out = at::empty_like(x);
  const auto multiply = [&] {
    for (const Tensor& weight : weights) kernels.multiply(out, {{x, weight.t()}}, Into::overwrite);
  };
  const auto numbers = static_cast<double>(weights.size() * width * width);
  const double ideal =
      numbers * (2 * rows / rates.products + static_cast<double>(weights[0].element_size()) / rates.bandwidth);
  return sharers * time_of(multiply, at::kCPU, 0.05) / ideal;
}

}  // namespace

std::span<const GpuModel> GpuModel::all() { return gpus; }

GpuModel GpuModel::of(const gpu::Description& device) {
  // Whole words, so that a T400 is no T4.
  std::string words = "-" + device.name + "-";
  std::ranges::replace(words, ' ', '-');
  const auto has = [&](const std::string& name) { return words.find("-" + name + "-") != std::string::npos; };
  const auto named = std::ranges::find_if(gpus, has, &GpuModel::name);
  GpuModel model = has("A100") ? usual(device.bytes) : named != gpus.end() ? *named : by_clocks(device);
  model.capability = device.capability;
  model.gibibytes = static_cast<double>(device.bytes) / (1 << 30);
  return model;
}

std::optional<GpuModel> GpuModel::first_here() {
  if (gpu::count() == 0) return std::nullopt;
  return of(gpu::describe(0));
}

const GpuModel& GpuModel::usual(int64_t bytes) {
  return *std::ranges::find(gpus, bytes > (int64_t{48} << 30) ? "A100-80GB" : "A100-40GB", &GpuModel::name);
}

double Hardware::collective_rate(int span, int streams) const {
  if (span <= machines.ranks_each.value_or(span)) return link;
  const double network = transfer_share * machines.interconnect.value_or(usual_interconnect);
  return std::min(link, network / std::min(streams, *machines.ranks_each));
}

double Hardware::exchange_rate(int span) const {
  const int here = std::min(machines.ranks_each.value_or(span), span);
  if (here == span) return link;
  return std::min(link, collective_rate(span, here) * (span - 1) / (span - here));
}

Hardware Hardware::of(const GpuModel& gpu, DType dtype, const Machines& machines) {
  const double peak = dtype == at::kFloat ? gpu.in_fp32 : gpu.in_16_bits;
  const std::string network = machines.ranks_each
                                  ? fmt::format(", of {:g} GB/s from a machine to the others",
                                                machines.interconnect.value_or(usual_interconnect) / 1e9)
                                  : "";
  return {.products = product_share * peak * 1e12,
          // libtorch's flash attention was written for the A100, and makes no use of what came later.
          .attention = std::min(0.5 * peak, 330.0) * 1e12,
          .bandwidth = transfer_share * gpu.bandwidth * 1e9,
          .link = transfer_share * gpu.link * 1e9,
          .bus = transfer_share * gpu.bus * 1e9,
          .host_bandwidth = 25e9,
          .latency = launch_latency,
          .least_kernel = 3e-6,
          .overlaps = true,
          .origin = fmt::format("an estimate from the published figures of the {}: {:.0f}% of {:g} TFLOP/s in "
                                "products, and {:.0f}% of {:g} GB/s in memory, of {:g} GB/s between GPUs{} and of "
                                "{:g} GB/s to the host. An op takes at least {:g} microseconds to launch.",
                                gpu.name, 100 * product_share, peak, 100 * transfer_share, gpu.bandwidth, gpu.link,
                                network, gpu.bus, 1e6 * launch_latency),
          .machines = machines};
}

Hardware Hardware::nominal(const RuntimeOptions& runtime, const Machines& machines) {
  if (runtime.device().is_cuda()) {
    return of(GpuModel::of(gpu::describe(runtime.device().index())), runtime.dtype(), machines);
  }
  return {.products = 200e9,
          .attention = 100e9,
          .bandwidth = 30e9,
          // What TCP gives a rank whose own cores do the copying, within a machine too.
          .link = 0.9e9,
          .bus = 10e9,
          .host_bandwidth = 30e9,
          .latency = 1.5e-5,
          .machines = machines};
}

double measure_products(const RuntimeOptions& runtime) {
  const at::Device device = runtime.device();
  const int64_t size = device.is_cuda() ? 4096 : 1024;
  const Tensor x = at::ones({size, size}, at::TensorOptions(device).dtype(runtime.activation_dtype()));
  const Tensor out = at::empty_like(x);
  const auto multiply = [&] { runtime.kernels().multiply(out, {{x, x.t()}}, Into::overwrite); };
  return 2 * static_cast<double>(size * size * size) / time_of(multiply, device, 0.3);
}

Hardware Hardware::measure(const RuntimeOptions& runtime, const Machines& machines, int sharers) {
  Hardware found = nominal(runtime, machines);
  if (runtime.device().is_privateuseone()) sim::set_capacity(std::nullopt);
  // A model's products are less square than the one measured, and its threads wait for each other in between.
  constexpr double usual_share = 0.9;
  const double products = usual_share * measure_products(runtime) / sharers;
  // Softmax and the delta rule stay in fp32, so those layers gain only a part of what products gain from bf16.
  found.attention *= products / found.products * (runtime.multiplies_in_bf16() ? 0.65 : 1);
  found.products = products;
  found.bandwidth = measure_bandwidth(runtime.device()) / sharers;
  if (!runtime.device().is_cuda()) found.host_bandwidth = found.bandwidth;
  if (runtime.device().is_cpu()) {
    found.latency = measure_latency();
    found.few_rows_penalty = measure_few_rows_penalty(runtime, found, sharers);
  }
  found.origin = fmt::format(
      "an estimate from what a rank reaches here just now: {:.0f} GFLOP/s in products, and {:.0f} GB/s in memory.",
      found.products / 1e9, found.bandwidth / 1e9);
  return found;
}

}  // namespace burnish
