#pragma once

#include <cstdint>

namespace burnish {

/// How a checkpoint was quantised, as its config says. Any of its weights may be dense all the same.
struct SavedFormat {
  enum class Kind { dense, bitsandbytes, mxfp4, fp8, gptq, awq, modelopt_nvfp4, compressed_nvfp4 };

  Kind kind = Kind::dense;
  /// How many inputs and outputs share a scale in FP8, GPTQ and AWQ. 0 stands for all.
  int64_t group_inputs = 0;
  int64_t group_outputs = 1;
  /// GPTQ's first format stores each zero less 1.
  int64_t zero_offset = 0;

  explicit operator bool() const { return kind != Kind::dense; }

  /// To follow "saved in".
  [[nodiscard]] const char* name() const {
    switch (kind) {
      case Kind::dense:
        return "floats";
      case Kind::bitsandbytes:
        return "4 bits";
      case Kind::mxfp4:
        return "MXFP4";
      case Kind::fp8:
        return "FP8";
      case Kind::gptq:
        return "GPTQ's format";
      case Kind::awq:
        return "AWQ's format";
      default:
        return "NVFP4";
    }
  }
};

}  // namespace burnish
