#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "engine/runtime.h"
#include "ops/kernels/gpu/device.h"

namespace burnish {

/// A GPU's figures as its maker publishes them.
struct GpuModel {
  std::string name;
  /// 80 for compute capability 8.0.
  int capability;
  double gibibytes;
  /// Dense, in TFLOP/s.
  double in_16_bits;
  double in_fp32;
  /// In GB/s: of its memory, to another GPU, and to the host, each way.
  double bandwidth;
  double link;
  double bus;

  static std::span<const GpuModel> all();
  /// Of a GPU that is here: the published figures if its name is known, and else those that follow from its clocks.
  static GpuModel of(const gpu::Description& device);
  /// Of this machine's first GPU, if it has one.
  static std::optional<GpuModel> first_here();
  /// For a plan that is given only the memory: the A100 of about this many bytes.
  static const GpuModel& usual(int64_t bytes);
};

/// How a job's ranks are spread.
struct Machines {
  /// The ranks of each, where there are several.
  std::optional<int> ranks_each;
  /// The bytes per second that one can send to all others, if the job says.
  std::optional<double> interconnect;
};

/// The rates that one rank reaches, in operations or bytes per second.
struct Hardware {
  /// Of large products, and of attention.
  double products = 0;
  double attention = 0;
  double bandwidth = 0;
  /// To another rank of its machine.
  double link = 0;
  double bus = 0;
  double host_bandwidth = 0;
  /// A CPU's product with few rows, as in decoding, takes this many times as long as its arithmetic and its reads at
  /// those rates. It converts the weights between its tiles, and is so short that its threads often wait.
  double few_rows_penalty = 2.5;
  /// The seconds that it takes to start an op, however small that is.
  double latency = 0;
  /// Those that a GPU itself takes for the smallest kernel, even in a graph.
  double least_kernel = 0;
  /// Whether transfers and the starts of ops go on beside the arithmetic.
  bool overlaps = false;
  /// Where the figures come from, as a sentence.
  std::string origin;
  Machines machines;

  /// For a gather or a reduction among so many consecutive ranks, which passes between two machines as one stream. So
  /// many of those run side by side.
  [[nodiscard]] double collective_rate(int span, int streams = 1) const;
  /// Where each of so many sends to all others.
  [[nodiscard]] double exchange_rate(int span) const;

  static Hardware of(const GpuModel& gpu, DType dtype, const Machines& machines);
  /// What stands for a device that is here wherever a choice is made, since a choice must not depend on a timing.
  static Hardware nominal(const RuntimeOptions& runtime, const Machines& machines);
  /// That, corrected by a moment of measuring. This many ranks are to share what is measured.
  static Hardware measure(const RuntimeOptions& runtime, const Machines& machines, int sharers = 1);
};

/// The FLOP/s of the runtime's matrix product, in the type of its activations.
double measure_products(const RuntimeOptions& runtime);

}  // namespace burnish
