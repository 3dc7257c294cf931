#include "method/merge.h"

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"
#include "engine/merge.h"
#include "method/quantized_base.h"
#include "report/progress.h"
#include "text/tokenizer_config.h"

namespace burnish {

void Merge::declare(OptionTable& table) {
  table.section("Model");
  model_.declare(table);
  quantization_.declare(table);
  table.section("Output");
  output_.declare(table);
  declare_dtype(table, dtype_,
                "The type of the merged weights. auto is float32: 16 bits round away part of a small update.");
}

void Merge::run(const Invocation& call) {
  if (output_.folder.empty()) throw InputError("no output_dir is named.", "Pass --output_dir for the merged model.");
  const ModelFiles files = find_model(model_, true, show_downloads(call.console));
  if (!files.adapter) throw InputError("there is no adapter to merge.", "Pass --adapter_name_or_path.");
  const Blueprint blueprint(files, nullptr);
  const Quantization quantization = settle_quantization(quantization_, blueprint, call);
  const OutputFolder output(output_, files);
  output.refuse_to_lose_results();
  output.clear();

  const DType dtype = dtype_.value_or(at::kFloat);
  save_tokenizer(files.tokenizer, output.path(), {});
  const MergeReport report = merge_adapter(blueprint, dtype, quantization, output.path());
  const bool dequantized = quantization || blueprint.config.quantized;
  call.console.note(fmt::format(
      "Folded {} into the {} weights of {}, and saved {} in {}.", counted(report.adapted_tensors, "low-rank update"),
      dequantized ? "dequantised" : "original", files.base_name, output.path().string(), dtype_name(dtype)));
  if (report.untied) call.console.note("The adapter makes the embedding and the head differ, so they are untied.");
  if (call.json) {
    call.console.result(to_line({{"output_dir", output.path().string()},
                                 {"base_model", files.base_name},
                                 {"dequantized", dequantized},
                                 {"dtype", dtype_name(dtype)}}));
  }
}

}  // namespace burnish
