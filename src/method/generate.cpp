#include "method/generate.h"

#include <algorithm>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"
#include "data/sources.h"

namespace burnish {

void Generate::declare(OptionTable& table) {
  generator_.declare(table, [&] {
    table.option("prompt", prompt_,
                 "One prompt: a user's turn when the model has a chat template, and else plain text.");
    table.option("dataset_name", dataset_name_, "A file or folder of rows with prompt, messages, text or question.");
    table.option("dataset_train_split", split_, "The split to take from a folder.").alias("split");
    form_.declare(table);
  });
}

void Generate::run(const Invocation& call) {
  if (prompt_.empty() == dataset_name_.empty()) {
    throw InputError(prompt_.empty() ? "there is nothing to continue." : "prompt and dataset_name are both set.",
                     "Pass either --prompt TEXT or --dataset_name FILE.");
  }
  if (dataset_name_.empty()) {
    call.warn_without_effect({"dataset_train_split", "dataset_text_field", "question_column"},
                             "there is no dataset_name");
  } else if (split_ != "train" && !has_splits(dataset_name_)) {
    call.warn_without_effect({"dataset_train_split"}, "dataset_name is one file");
  }
  generator_.prepare(call);
  const Formatter& formatter = generator_.formatter();
  const std::vector<Example> prompts = prompt_.empty() ? load_prompts(dataset_name_, split_, formatter, form_)
                                                       : std::vector{encode_question(prompt_, formatter, form_)};
  int64_t longest = 0;
  for (size_t i = 0; i < prompts.size(); ++i) {
    try {
      generator_.check_fits(prompts[i]);
    } catch (const InputError& error) {
      throw error.at(prompt_.empty() ? fmt::format("{}: row {}", dataset_name_, i + 1) : "prompt");
    }
    longest = std::max(longest, prompts[i].total_length());
  }
  generator_.load(longest, call);

  // Results are printed after each run of rows, which is long enough to keep the batch full for most of it.
  const size_t run = size_t{256} * call.world.all().size();
  const std::vector<const Example*> all = pointers_to(prompts);
  for (size_t next = 0; next < all.size();) {
    const Examples some = Examples(all).subspan(next, std::min(run, all.size() - next));
    for (const Completion& completion : generator_.complete(some, {.first_prompt = next})) {
      ++next;
      if (!call.json && all.size() > 1) call.console.result(fmt::format("── row {} ──", next));
      const std::string line = call.json ? generator_.json_of(completion) : generator_.text_of(completion);
      call.console.result(call.console.results().is_terminal && !call.json ? printable(line) : line);
    }
  }
}

}  // namespace burnish
