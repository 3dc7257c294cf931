#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include "cli/commands/commands.h"
#include "cli/commands/generator.h"
#include "core/error.h"
#include "core/strings.h"
#include "report/progress.h"
#include "train/job.h"

namespace burnish {
namespace {

/// Continues one prompt, or each row of a file.
class Generate final : public Command {
 public:
  void declare(OptionTable& table) override;
  void run(const Invocation& call) override;

 private:
  Generator generator_;
  std::string prompt_;
  PlainSource data_;
  PromptForm form_;
};

void Generate::declare(OptionTable& table) {
  generator_.declare(table, [&] {
    table.option("prompt", prompt_, "One prompt: a user's turn or plain text; see use_chat_template.");
    data_.declare(table, "A data set of rows with prompt, messages, text or question.");
    form_.declare(table);
  });
}

void Generate::run(const Invocation& call) {
  if (prompt_.empty() == data_.source.name.empty()) {
    throw InputError(prompt_.empty() ? "there is nothing to continue." : "prompt and dataset_name are both set.",
                     "Pass either --prompt TEXT or --dataset_name FILE.");
  }
  if (data_.source.name.empty()) {
    call.warn_without_effect({"dataset_train_split", "dataset_config", "dataset_revision", "dataset_encoding",
                              "dataset_field", "dataset_columns", "dataset_text_field", "question_column"},
                             "there is no dataset_name");
  } else if (data_.ignores_split()) {
    call.warn_without_effect({"dataset_train_split"}, "dataset_name is one file");
  }
  generator_.prepare(call, form_);
  const Formatter& formatter = generator_.formatter();
  const Dataset data = prompt_.empty() ? load_prompts(data_.input(request_on(call.console)), formatter, form_)
                                       : Dataset{.rows = Rows({Row{encode_question(prompt_, formatter, form_)}})};
  show_notes(data, call.console);
  int64_t longest = 0;
  for (const Row& row : data.rows) {
    try {
      generator_.check_fits(row[0]);
    } catch (const InputError& error) {
      throw error.at(prompt_.empty() ? data.origins.place(row[0].line) : "prompt");
    }
    longest = std::max(longest, row[0].total_length());
  }
  generator_.load(longest, call);

  // Results are printed after each run of rows, which is long enough to keep the batch full for most of it.
  const size_t run = size_t{256} * call.world.all().size();
  const size_t all = data.rows.size();
  for (size_t next = 0; next < all;) {
    std::vector<int64_t> rows(std::min(run, all - next));
    std::iota(rows.begin(), rows.end(), next);
    const std::vector<Example> some = examples_of(data, rows);
    for (const Completion& completion : generator_.complete(pointers_to(some), {.first_prompt = next})) {
      ++next;
      if (!call.json && all > 1) call.console.result(fmt::format("── row {} ──", next));
      const std::string line = call.json ? generator_.json_of(completion) : generator_.text_of(completion);
      call.console.result(call.console.results().is_terminal && !call.json ? printable(line) : line);
    }
  }
}

}  // namespace

std::unique_ptr<Command> make_generate() { return std::make_unique<Generate>(); }

}  // namespace burnish
