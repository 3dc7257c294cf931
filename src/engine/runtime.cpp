#include "engine/runtime.h"

#include <ATen/Parallel.h>
#include <fmt/format.h>

#include "core/error.h"
#include "core/parallel.h"
#include "ops/cpu/arena.h"

namespace burnish {

void RuntimeOptions::declare(OptionTable& table) {
  table.option("dtype", dtype_name, "The type in which weights are kept and saved. On a CPU, auto is float32.")
      .one_of({"auto", "float32", "bfloat16", "float16"})
      .alias("torch_dtype");
  table.option("bf16", bf16, "Set dtype to bfloat16, unless it is given.");
  table.option("fp16", fp16, "Set dtype to float16, unless it is given.");
  table.option("device", device, "Where to compute. This build has only the CPU.")
      .one_of({"auto", "cpu", "cuda", "sim"});
  table.choice("kernels", plain, {{"auto", false}, {"plain", true}},
               "plain runs each op's ATen formula in place of its fast twin, to check a result.");
}

void RuntimeOptions::check() const {
  if (bf16 && fp16) throw InputError("bf16 and fp16 are both on.", "Choose one.");
  if (device != "auto" && device != "cpu") {
    throw InputError(fmt::format("device is {}, but this build of Burnish runs only on the CPU.", device),
                     "Pass --device cpu.");
  }
}

DType RuntimeOptions::dtype() const {
  return dtype_named(dtype_name, bf16 ? at::kBFloat16 : fp16 ? at::kHalf : at::kFloat);
}

DType dtype_named(const std::string& name, DType automatic) {
  if (name == "auto") return automatic;
  return name == "bfloat16" ? at::kBFloat16 : name == "float16" ? at::kHalf : at::kFloat;
}

void prepare_process() {
  at::set_num_threads(usable_cores());
  cpu::use_arena_for_tensors();
}

}  // namespace burnish
