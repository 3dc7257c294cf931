#include <fmt/format.h>
#include <torch/version.h>

#include "cli/commands/commands.h"
#include "core/error.h"
#include "core/memory.h"
#include "core/strings.h"
#include "core/version.h"
#include "engine/devices.h"
#include "engine/model_spec.h"
#include "engine/runtime.h"
#include "io/formats/json.h"
#include "plan/hardware.h"
#include "report/progress.h"

namespace burnish {
namespace {

constexpr int64_t round_trip_numbers = 1 << 22;

Json describe_device(const RuntimeOptions& runtime) {
  const auto [name, free_bytes] = summarise(runtime.device());
  return {{"name", name}, {"free_bytes", free_bytes}, {"matmul_flops", measure_products(runtime)}};
}

Json exchange(const Group& ranks, at::Device device) {
  // The first one makes the connections.
  bool is_right = ranks.round_trip(device, round_trip_numbers);
  const Stopwatch stopwatch;
  is_right = ranks.round_trip(device, round_trip_numbers) && is_right;
  return {{"ranks", ranks.size()},
          {"bytes", round_trip_numbers * sizeof(float)},
          {"ok", is_right},
          {"seconds", stopwatch.seconds()}};
}

std::string text_of(const Json& report) {
  const auto word = [](const Json& value) { return value.get<std::string>(); };
  std::string text =
      fmt::format("Burnish {} on libtorch {}, built {} CUDA; {} found.\n\nDevices, and their matrix products in {}\n",
                  word(report["version"]), word(report["libtorch"]), report["cuda_build"] == true ? "with" : "without",
                  counted(report["gpus"], "GPU"), word(report["dtype"]));
  for (int rank = 0; const Json& device : report["devices"]) {
    text += fmt::format("  rank {}: {}, {} free, {} GFLOP/s\n", rank++, word(device["name"]),
                        byte_size(device["free_bytes"]),
                        with_commas(std::llround(device["matmul_flops"].get<double>() / 1e9)));
  }
  text += "\nFast kernels beside their plain twins, forward and backward\n";
  for (const Json& check : report["kernels"]) {
    text += fmt::format("  {:<22}{}\n", word(check["name"]),
                        check["ok"] == true ? fmt::format("ok, within {:.1e}", check["error"].get<double>())
                                            : "FAILED, and is replaced: " + word(check["fault"]));
  }
  const Json& trip = report["collective"];
  if (trip["ranks"] == 1) return text + "\nOne rank has no other to exchange with; pass --num_processes.";
  return text + fmt::format("\nA round trip of {} among {}: {}, in {:.0f} ms", byte_size(trip["bytes"]),
                            counted(trip["ranks"], "rank"), trip["ok"] == true ? "ok" : "FAILED",
                            1000 * trip["seconds"].get<double>());
}

/// Checks what a job would rely on: the devices, the fast kernels and the ranks' exchanges.
class Doctor final : public Command {
 public:
  void declare(OptionTable& table) override;
  void run(const Invocation& call) override;

 private:
  RuntimeOptions runtime_;
};

void Doctor::declare(OptionTable& table) {
  table.section("Device");
  declare_dtype(table, runtime_.named_dtype, "The type to check, where the device computes in it.");
  runtime_.declare_device(table);
}

void Doctor::run(const Invocation& call) {
  const Group& all = call.world.all();
  claim_device(runtime_, call.world);
  if (!runtime_.device().is_cuda()) call.warn_without_effect({"gpu_ids", "ddp_backend"}, "device is not cuda");
  const DType products = runtime_.factor_dtype();
  if (products == at::kFloat && runtime_.dtype() != products)
    call.warn_without_effect({"dtype"}, "this device computes in float32");
  Json report = {{"version", version()},
                 {"libtorch", TORCH_VERSION},
                 {"cuda_build", gpu_support().is_built},
                 {"gpus", gpu_support().count},
                 {"dtype", dtype_name(products)}};

  int64_t faults = 0;
  for (const KernelCheck& check :
       vet_kernels(runtime_, unchecked_kernels(runtime_), all, [&](const std::string&) { ++faults; })) {
    report["kernels"].push_back(
        {{"name", check.name}, {"ok", check.fault.empty()}, {"error", check.error}, {"fault", check.fault}});
  }
  for (const std::string& text : all.all_gather_text(to_line(describe_device(runtime_))))
    report["devices"].push_back(Json::parse(text));
  const Ranks ranks = arrange_ranks(call.world, 1, runtime_, [&](const std::string& text) {
    ++faults;
    call.console.warn(text);
  });
  report["collective"] = exchange(ranks.peers, runtime_.device());
  faults += report["collective"]["ok"] == true ? 0 : 1;

  call.console.result(call.json ? to_line(report) : text_of(report));
  if (faults > 0)
    throw Error(fmt::format("{} failed.", counted(faults, "check")),
                "Please report this output. A job runs without a kernel that fails, but slower.");
}

}  // namespace

std::unique_ptr<Command> make_doctor() { return std::make_unique<Doctor>(); }

}  // namespace burnish
