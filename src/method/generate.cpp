#include "method/generate.h"

#include <utility>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"
#include "data/prompts.h"
#include "data/sources.h"
#include "method/quantized_base.h"
#include "report/progress.h"

namespace burnish {

void Generate::declare(OptionTable& table) {
  table.section("Model");
  model_.declare(table);
  runtime_.declare(table);
  table.section("Data");
  table.option("prompt", prompt_, "One prompt: a user's turn when the model has a chat template, and else plain text.");
  table.option("dataset_name", dataset_name_, "A file or folder of rows with prompt, messages or text.");
  table.option("dataset_train_split", split_, "The split to take from a folder.").alias("split");
  format_.declare(table);
  table.section("Sampling");
  sampling_.declare(table);
  table.option("seed", seed_, "Decides the draws.");
}

void Generate::run(const Invocation& call) {
  runtime_.check();
  if (!dataset_name_.empty() && split_ != "train" && !has_splits(dataset_name_)) {
    call.warn_without_effect({"dataset_train_split"}, "dataset_name is one file");
  }
  if (prompt_.empty() == dataset_name_.empty()) {
    throw InputError(prompt_.empty() ? "there is nothing to continue." : "prompt and dataset_name are both set.",
                     "Pass either --prompt TEXT or --dataset_name FILE.");
  }
  if (sampling_.temperature == 0 && (sampling_.top_k > 0 || sampling_.top_p < 1)) {
    call.console.warn("top_k and top_p have no effect, since temperature is 0.");
  }
  const ModelFiles files = find_model(model_, true, show_downloads(call.console));
  Blueprint blueprint(files, nullptr);
  runtime_.quantization = settle_quantization(runtime_.quantization, blueprint, call);
  const Formatter formatter(files.tokenizer, format_);
  const auto prompts = prompt_.empty() ? load_prompts(dataset_name_, split_, formatter)
                                       : std::vector<std::vector<TokenId>>{encode_question(prompt_, formatter)};
  for (size_t i = 0; i < prompts.size(); ++i) {
    try {
      blueprint.config.check_fits(prompts[i]);
    } catch (const InputError& error) {
      throw error.at(prompt_.empty() ? fmt::format("{}: row {}", dataset_name_, i + 1) : "prompt");
    }
  }
  sampling_.stop_tokens = blueprint.stop_tokens(formatter.stop_tokens());

  const RandomKey key(seed_);
  Policy policy(std::move(blueprint), runtime_, {}, key);
  sample(policy, prompts, sampling_, key.with("sampling"), [&](size_t index, const std::vector<TokenId>& completion) {
    const std::string text = formatter.tokenizer().decode(sampling_.without_stop(completion), Specials::without);
    if (call.json) return call.console.result(to_line({{"completion", text}, {"completion_ids", completion}}));
    if (prompts.size() > 1) call.console.result(fmt::format("── row {} ──", index + 1));
    call.console.result(call.console.results().is_terminal ? printable(text) : text);
  });
}

}  // namespace burnish
