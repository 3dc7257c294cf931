#include "model/loading/quantization_config.h"

#include <algorithm>
#include <cctype>
#include <string>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"

namespace burnish {
namespace {

using SavedKind = SavedFormat::Kind;

[[noreturn]] void refuse_format(const std::string& what) {
  throw InputError(fmt::format("\"quantization_config\" is {}, which Burnish does not support.", what),
                   "It reads the quant_method mxfp4 and fp8; gptq, awq and bitsandbytes in 4 bits; and modelopt and "
                   "compressed-tensors in NVFP4. Use one of those, "
                   "or the dense model with --load_in_4bit or --load_in_8bit.");
}

/// The settings of one method.
struct MethodSettings {
  const Json& json;
  std::string method;

  [[noreturn]] void refuse(const char* key) const {
    refuse_format(fmt::format("{} with \"{}\": {}", in_quotes(method), key, describe(member(json, key))));
  }

  /// A key that is missing has the first of these values. Writers differ in their case.
  std::string one_of(const char* key, std::initializer_list<const char*> values) const {
    std::string value = field<std::string>(json, key, *values.begin());
    std::ranges::transform(value, value.begin(), [](unsigned char letter) { return std::tolower(letter); });
    if (std::ranges::count(values, value) == 0) refuse(key);
    return value;
  }

  [[nodiscard]] int64_t group_of_four_bits() const {
    if (field<int64_t>(json, "bits", 4) != 4) refuse("bits");
    const auto size = field<int64_t>(json, "group_size", 128);
    if (size != -1 && (size <= 0 || size % 16 != 0)) refuse("group_size");
    return std::max<int64_t>(size, 0);
  }
};

SavedFormat read_fp8(const MethodSettings& settings) {
  settings.one_of("fmt", {"e4m3"});
  const Json tile = settings.json.value("weight_block_size", Json{128, 128});
  if (tile.is_null()) return {.kind = SavedKind::fp8, .group_outputs = 0};
  const auto is_size = [](const Json& size) { return size.is_number_integer() && size > 0; };
  if (!tile.is_array() || tile.size() != 2 || !is_size(tile[0]) || !is_size(tile[1]) ||
      tile[1].get<int64_t>() % 16 != 0)
    settings.refuse("weight_block_size");
  return {.kind = SavedKind::fp8, .group_inputs = tile[1].get<int64_t>(), .group_outputs = tile[0].get<int64_t>()};
}

SavedFormat read_gptq(const MethodSettings& settings) {
  const int64_t group = settings.group_of_four_bits();
  // The inputs of a group then lie all over a row.
  if (is_set(settings.json, "desc_act") && !is_set(settings.json, "static_groups") && group > 0)
    settings.refuse("desc_act");
  if (is_set(settings.json, "dynamic")) settings.refuse("dynamic");
  settings.one_of("pack_dtype", {"int32"});
  const char* key = has(settings.json, "checkpoint_format") ? "checkpoint_format" : "format";
  return {.kind = SavedKind::gptq,
          .group_inputs = group,
          .zero_offset = settings.one_of(key, {"gptq", "gptq_v2"}) == "gptq" ? 1 : 0};
}

SavedFormat read_awq(const MethodSettings& settings) {
  settings.one_of(has(settings.json, "version") ? "version" : "format", {"gemm"});
  if (!field(settings.json, "zero_point", true)) settings.refuse("zero_point");
  return {.kind = SavedKind::awq, .group_inputs = settings.group_of_four_bits()};
}

}  // namespace

SavedFormat read_saved_format(const Json& config) {
  if (!is_set(config, "quantization_config")) return {};
  const Json& json = config["quantization_config"];
  const MethodSettings settings{
      json, field<std::string>(json, "quant_method", has(json, "quant_algo") ? "modelopt" : "bitsandbytes")};
  const std::string& method = settings.method;
  if (method == "bitsandbytes") {
    if (!is_set(json, "load_in_4bit") && !is_set(json, "_load_in_4bit"))
      refuse_format(in_quotes(method) + " in 8 bits");
    return {SavedKind::bitsandbytes};
  }
  if (method == "mxfp4") return {SavedKind::mxfp4};
  if (method == "fp8") return read_fp8(settings);
  if (method == "gptq") return read_gptq(settings);
  if (method == "awq") return read_awq(settings);
  if (method == "modelopt") {
    if (member(json, "quant_algo") != "NVFP4") settings.refuse("quant_algo");
    return {SavedKind::modelopt_nvfp4};
  }
  if (method != "compressed-tensors") refuse_format(in_quotes(method));
  if (member(json, "format") != "nvfp4-pack-quantized") settings.refuse("format");
  // The weights are then those of a rotated model.
  if (is_set(json, "transform_config")) settings.refuse("transform_config");
  return {SavedKind::compressed_nvfp4};
}

}  // namespace burnish
