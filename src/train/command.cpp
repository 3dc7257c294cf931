#include "train/command.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "engine/devices.h"
#include "report/progress.h"

namespace burnish {

void Invocation::warn_without_effect(std::vector<std::string> names, std::string_view reason) const {
  std::erase_if(names, [&](const std::string& name) { return !table.given(name); });
  if (!names.empty()) console.warn(fmt::format("no effect, since {}: {}.", reason, fmt::join(names, ", ")));
}

void start_device(RuntimeOptions& runtime, const Invocation& call) {
  start_device(runtime, call.world, call.warner());
  if (!runtime.device().is_cuda())
    call.warn_without_effect({"gpu_ids", "ddp_backend", "full_determinism"}, "device is not cuda");
  if (!runtime.device().is_privateuseone()) call.warn_without_effect({"sim_memory"}, "device is not sim");
}

void note_arithmetic(const RuntimeOptions& runtime, const Invocation& call) {
  if (!runtime.multiplies_in_bf16()) return;
  if (!cpu_has_bf16())
    return call.console.warn(
        "products are in bfloat16, which this processor lacks, so they are slower than in float32.");
  call.console.note(runtime.named_matmul_dtype
                        ? "Products are in bfloat16, with sums in float32."
                        : "Products are in bfloat16, with sums in float32. --dtype float32 is exact, and slower.");
}

Quantization settle_quantization(const Quantization& asked, const ModelSpec& model_spec, const Invocation& call) {
  asked.check();
  const SavedFormat& saved_so = model_spec.config.quantized;
  const std::string as_saved = fmt::format("the model was saved in {}", saved_so.name());
  const std::string as_asked = asked.four_bits ? "load_in_4bit is on" : "load_in_8bit is on";
  if ((asked || saved_so) && model_spec.tuning.trains && !model_spec.tuning.lora) {
    throw InputError(fmt::format("{}, and quantised weights cannot be trained.", saved_so ? as_saved : as_asked),
                     "Pass --use_peft to train an adapter on them.");
  }
  if (saved_so && asked && (asked.eight_bits || saved_so.kind != SavedFormat::Kind::bitsandbytes))
    throw InputError(fmt::format("{}, but {}.", as_asked, as_saved), "Remove that option: the model stays as it is.");
  if (saved_so || !asked.four_bits) {
    call.warn_without_effect({"bnb_4bit_quant_type", "use_bnb_nested_quant"},
                             saved_so ? as_saved : "load_in_4bit is off");
  }
  return saved_so ? Quantization() : asked;
}

DataRequest request_on(Console& console, uint64_t seed, Need need) {
  const auto note = [&console](std::string_view text) { console.note(text); };
  return {.seed = seed,
          .need = need,
          .downloads = show_downloads(console),
          .note = note,
          .tell = note,
          .warn = [&console](std::string_view text) { console.warn(text); }};
}

void show_notes(const Dataset& rows, Console& console, std::string_view part) {
  // The counts of a sample would mislead.
  if (rows.thinning > 1) return;
  for (const std::string& note : rows.notes) console.warn(fmt::format("{}{}: {}", rows.source, part, note));
}

}  // namespace burnish
