#include "train/quantized_base.h"

#include <fmt/format.h>

#include "core/error.h"

namespace burnish {

Quantization settle_quantization(const Quantization& asked, const ModelSpec& model_spec, const Invocation& call) {
  asked.check();
  const bool saved_so = model_spec.config.quantized;
  if ((asked || saved_so) && model_spec.tuning.trains && !model_spec.tuning.lora) {
    throw InputError(
        fmt::format("{}, and quantised weights cannot be trained.", saved_so          ? "the model was saved in 4 bits"
                                                                    : asked.four_bits ? "load_in_4bit is on"
                                                                                      : "load_in_8bit is on"),
        "Pass --use_peft to train an adapter on them.");
  }
  if (saved_so && asked.eight_bits) {
    throw InputError("load_in_8bit is on, but the model was saved in 4 bits.", "Remove that option.");
  }
  if (saved_so || !asked.four_bits) {
    call.warn_without_effect({"bnb_4bit_quant_type", "use_bnb_nested_quant"},
                             saved_so ? "the model was saved in 4 bits" : "load_in_4bit is off");
  }
  return saved_so ? Quantization() : asked;
}

}  // namespace burnish
