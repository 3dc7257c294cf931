#include "engine/runtime.h"

#include <ATen/Parallel.h>

#include "core/error.h"
#include "core/memory.h"
#include "core/parallel.h"
#include "ops/kernels/cpu/arena.h"
#include "ops/kernels/gpu/backend.h"
#include "ops/kernels/gpu/device.h"
#include "ops/kernels/gpu/kernels.h"
#include "ops/kernels/sim/device.h"
#include "store/tensor_io.h"

namespace burnish {

void RuntimeOptions::declare(OptionTable& table) {
  declare_dtype(table, named_dtype,
                "The type in which weights are kept. auto is float32 on a CPU, and bfloat16 on a GPU that has it, or "
                "else float16. Naming float32 also makes a CPU's arithmetic exact; see matmul_dtype. Results are saved "
                "in float32, but a whole model in a type that is named here.");
  table.option("bf16", bf16, "Keep weights in bfloat16, unless dtype is given.");
  table.option("fp16", fp16, "Keep weights in float16, unless dtype is given.");
  table.choice("matmul_dtype", named_matmul_dtype,
               {{"auto", std::nullopt}, {"float32", at::kFloat}, {"bfloat16", at::kBFloat16}},
               "The type in which a CPU multiplies; sums stay in float32. auto is bfloat16 if the processor has it, "
               "unless dtype is float32 or float16. A resume keeps its checkpoint's.");
  quantization.declare(table);
  declare_device(table);
  table.option("full_determinism", deterministic,
               "On a GPU, add in a fixed order, so that equal options give equal bits.");
  declare_bytes(table, "sim_memory", sim_memory, "Where sim runs out of memory, if not at device_memory.");
}

void RuntimeOptions::declare_device(OptionTable& table) {
  table
      .option("device", device_name,
              "Where to compute. auto is cuda if there is a GPU. sim is an accelerator simulated in host memory.")
      .one_of({"auto", "cpu", "cuda", "sim"});
  table.option("gpu_ids", gpu_ids, "The GPUs of a machine's ranks, by number; all of them in turn when unset.");
  table.option("ddp_backend", backend, "gloo makes GPUs exchange their tensors through the host, and not by NCCL.");
  table.choice("kernels", named_kernels,
               {{"auto", std::nullopt}, {"plain", Arithmetic::plain}, {"gpu", Arithmetic::gpu}},
               "To check a result: plain runs each op's ATen formula in place of its fast twin, and gpu runs a GPU's "
               "arithmetic on any device.");
}

void RuntimeOptions::check() const {
  if (bf16 && fp16) throw InputError("bf16 and fp16 are both on.", "Choose one.");
  if (named_matmul_dtype && arithmetic() != Arithmetic::cpu && *named_matmul_dtype != activation_dtype()) {
    throw InputError(fmt::format("matmul_dtype is {}, but this device and these kernels multiply in {}.",
                                 dtype_name(*named_matmul_dtype), dtype_name(activation_dtype())),
                     "Leave it out. It chooses for a CPU's fast kernels, while a GPU multiplies in dtype.");
  }
}

at::Device RuntimeOptions::device() const {
  if (device_name == "sim") return sim::device();
  return device_name == "cuda" || (device_name == "auto" && gpu::count() > 0) ? gpu : at::Device(at::kCPU);
}

DType RuntimeOptions::dtype() const {
  if (named_dtype) return *named_dtype;
  if (bf16 || fp16) return bf16 ? at::kBFloat16 : at::kHalf;
  return !device().is_cuda() ? at::kFloat : capability >= 80 ? at::kBFloat16 : at::kHalf;
}

DType RuntimeOptions::activation_dtype() const {
  return device().is_cuda() || named_kernels == Arithmetic::gpu ? dtype() : at::kFloat;
}

Arithmetic RuntimeOptions::arithmetic() const {
  return named_kernels.value_or(device().is_cpu() ? Arithmetic::cpu : Arithmetic::gpu);
}

bool RuntimeOptions::multiplies_in_bf16() const {
  if (arithmetic() != Arithmetic::cpu) return false;
  if (named_matmul_dtype) return named_matmul_dtype == at::kBFloat16;
  return has_bf16 && (dtype() == at::kBFloat16 || (dtype() == at::kFloat && !named_dtype));
}

const Kernels& RuntimeOptions::kernels() const {
  if (vetted) return *vetted;
  if (multiplies_in_bf16()) return cpu_bf16_kernels();
  if (arithmetic() != Arithmetic::gpu) return arithmetic() == Arithmetic::cpu ? cpu_kernels() : plain_kernels();
  require(!device().is_cuda(), "no kernel runs on a GPU before it is checked");
  static const std::shared_ptr<const Kernels> on_host = gpu::kernels_for(gpu::host_backend());
  return *on_host;
}

const Kernels& RuntimeOptions::kernels_on(at::Device where) const {
  const bool is_own = arithmetic() == Arithmetic::plain || (arithmetic() == Arithmetic::gpu && where == device());
  return is_own ? kernels() : cpu_kernels();
}

void declare_dtype(OptionTable& table, std::optional<DType>& dtype, std::string help) {
  std::vector<std::pair<std::string, std::optional<DType>>> values = {{"auto", std::nullopt}};
  for (const DType type : {at::kFloat, at::kBFloat16, at::kHalf}) values.emplace_back(dtype_name(type), type);
  table.choice("dtype", dtype, std::move(values), std::move(help)).alias("torch_dtype", "infer_dtype");
}

void prepare_process() {
  at::set_num_threads(usable_cores());
  cpu::use_arena_for_tensors();
}

}  // namespace burnish
