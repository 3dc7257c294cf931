#include "engine/runtime.h"

#include <ATen/Parallel.h>

#include "core/error.h"
#include "core/parallel.h"
#include "ops/cpu/arena.h"
#include "ops/sim/device.h"
#include "store/tensor_io.h"

namespace burnish {

void RuntimeOptions::declare(OptionTable& table) {
  declare_dtype(table, named_dtype, "The type in which weights are kept and saved. On a CPU, auto is float32.");
  table.option("bf16", bf16, "Set dtype to bfloat16, unless it is given.");
  table.option("fp16", fp16, "Set dtype to float16, unless it is given.");
  quantization.declare(table);
  table
      .option("device", device_name,
              "Where to compute. sim is an accelerator simulated in host memory. This build has no cuda.")
      .one_of({"auto", "cpu", "cuda", "sim"});
  table.choice("kernels", plain, {{"auto", false}, {"plain", true}},
               "plain runs each op's ATen formula in place of its fast twin, to check a result.");
}

void RuntimeOptions::check() const {
  if (bf16 && fp16) throw InputError("bf16 and fp16 are both on.", "Choose one.");
  if (device_name == "cuda") {
    throw InputError("device is cuda, but this build of Burnish runs only on the CPU.", "Pass --device cpu.");
  }
}

at::Device RuntimeOptions::device() const { return device_name == "sim" ? sim::device() : at::Device(at::kCPU); }

DType RuntimeOptions::dtype() const {
  return named_dtype.value_or(bf16 ? at::kBFloat16 : fp16 ? at::kHalf : at::kFloat);
}

void declare_dtype(OptionTable& table, std::optional<DType>& dtype, std::string help) {
  std::vector<std::pair<std::string, std::optional<DType>>> values = {{"auto", std::nullopt}};
  for (const DType type : {at::kFloat, at::kBFloat16, at::kHalf}) values.emplace_back(dtype_name(type), type);
  table.choice("dtype", dtype, std::move(values), std::move(help)).alias("torch_dtype");
}

void prepare_process() {
  at::set_num_threads(usable_cores());
  cpu::use_arena_for_tensors();
}

}  // namespace burnish
