#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include "cli/commands/commands.h"
#include "cli/commands/generator.h"
#include "core/error.h"
#include "core/strings.h"
#include "report/progress.h"
#include "train/agreement.h"
#include "train/job.h"

namespace burnish {
namespace {

/// Continues one prompt, or each row of a file.
class Generate final : public Command {
 public:
  void declare(OptionTable& table) override;
  void run(const Invocation& call) override;

 private:
  /// Only the leading rank gets one.
  void open_output(const Invocation& call, std::optional<AtomicFile>& file) const;
  /// The prompt's row, with the completion.
  [[nodiscard]] Json row_with(const Example& prompt, const Completion& completion) const;

  Generator generator_;
  std::string prompt_;
  PlainSource data_;
  PromptForm form_;
  int64_t samples_ = 1;
  bool gives_log_probs_ = false;
  std::string output_;
  bool overwrites_ = false;
};

void Generate::declare(OptionTable& table) {
  generator_.declare(table, [&] {
    table.option("prompt", prompt_, "One prompt: a user's turn or plain text; see use_chat_template.");
    data_.declare(table, "A data set of rows with prompt, messages, text or question.");
    form_.declare(table);
  });
  table.section("Sampling");
  table.option("num_return_sequences", samples_, "The completions of each prompt.").at_least(1).at_most(1 << 16);
  table.section("Output");
  table.option("logprobs", gives_log_probs_, "Give each row the log-prob of each of its completion's tokens.");
  table.option("output_file", output_, "A JSON Lines file for the rows with their completions.");
  table.option("overwrite_output_file", overwrites_, "Replace that file if it is there.");
}

void Generate::open_output(const Invocation& call, std::optional<AtomicFile>& file) const {
  if (output_.empty()) {
    call.warn_without_effect({"overwrite_output_file"}, "there is no output_file");
    if (!call.json) call.warn_without_effect({"logprobs"}, "neither json nor output_file is set");
    return;
  }
  from_leader(call.world.all(), [&] {
    const Path path = output_;
    if (!is_among(lower_case(path.extension()), {".jsonl", ".json", ".ndjson"}))
      throw InputError(fmt::format("output_file is {}, but it would hold JSON Lines.", in_quotes(output_)),
                       "End its name with .jsonl.");
    if (exists(path) && (!overwrites_ || !is_regular_file(path)))
      throw InputError(fmt::format("{} is there already.", output_),
                       "Name another --output_file, or pass --overwrite_output_file.");
    if (path.has_parent_path()) make_folder(path.parent_path());
    file.emplace(path);
    return Json();
  });
}

Json Generate::row_with(const Example& prompt, const Completion& completion) const {
  Json row = Json::parse(prompt.record);
  for (const std::string name : {"completion", "thinking", "finish_reason"}) {
    if (has(row, name)) row["reference_" + name] = Json(row[name]);
  }
  for (const char* name : {"thinking", "logprobs"}) row.erase(name);
  row.update(generator_.json_of(completion));
  // Training joins the two texts, so the second keeps any space that it starts with.
  if (row["prompt"].is_string() && prompt.side_input.empty()) {
    row["completion"] = generator_.formatter().tokenizer().decode_after(
        prompt.tokens, generator_.sampling().without_stop(completion.tokens), Specials::without);
  }
  if (gives_log_probs_) row["logprobs"] = completion.log_probs;
  return row;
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
  if (samples_ > 1 && generator_.sampling().temperature == 0)
    throw InputError("num_return_sequences is above 1, but at temperature 0 all would be the same.",
                     "Pass a --temperature.");
  std::optional<AtomicFile> file;
  open_output(call, file);
  generator_.prepare(call, form_);
  const Formatter& formatter = generator_.formatter();
  const Dataset data = prompt_.empty() ? load_prompts(data_.input(request_on(call.console)), formatter, form_)
                                       : Dataset{.rows = Rows({Row{encode_question(prompt_, formatter, form_)}})};
  show_notes(data, call.console);
  int64_t longest = 0;
  for (const Row& row : data.rows) {
    try {
      generator_.config().check_fits(row[0]);
    } catch (const InputError& error) {
      throw error.at(prompt_.empty() ? data.origins.place(row[0].line) : "prompt");
    }
    longest = std::max(longest, row[0].total_length());
  }
  generator_.load(longest, call);

  // Results are printed after each run of rows, which is long enough to keep the batch full for most of it.
  const size_t run = std::max<size_t>(size_t{256} * call.world.all().size() / samples_, 1);
  const size_t all = data.rows.size();
  int64_t cut_off = 0;
  for (size_t next = 0; next < all;) {
    std::vector<int64_t> rows(std::min(run, all - next));
    std::iota(rows.begin(), rows.end(), next);
    const std::vector<Example> some = examples_of(data, rows);
    SamplerSettings settings = generator_.settings();
    settings.samples = samples_;
    settings.first_prompt = next;
    const std::vector<Completion> completions =
        complete(generator_.policy(), pointers_to(some), generator_.sampling(), generator_.key(), settings);
    for (size_t i = 0; i < completions.size(); ++i) {
      const std::string row = to_line(row_with(some[i / samples_], completions[i]));
      cut_off += completions[i].ended ? 0 : 1;
      if (file) file->write(row + "\n");
      if (call.json) call.console.result(row);
      if (call.json || !output_.empty()) continue;
      const std::string sample = samples_ > 1 ? fmt::format(", sample {}", i % samples_ + 1) : "";
      if (all * samples_ > 1) call.console.result(fmt::format("── row {}{} ──", next + i / samples_ + 1, sample));
      const std::string text = generator_.text_of(completions[i]);
      call.console.result(call.console.results().is_terminal ? printable(text) : text);
    }
    next += some.size();
    if (file)
      call.console.status(
          fmt::format("{} of {}", with_commas(static_cast<int64_t>(next)), counted(data.rows.size(), "row")));
  }
  if (!file) return;
  file->commit();
  call.console.status("");
  call.console.note(fmt::format("Wrote {} to {}.", counted(data.rows.size() * samples_, "row"), output_));
  if (cut_off == 0) return;
  call.console.warn(
      fmt::format("the length limit cut off {}, whose finish_reason is \"length\".\nRaise --max_new_tokens for whole "
                  "ones.",
                  counted(cut_off, "completion")));
}

}  // namespace

std::unique_ptr<Command> make_generate() { return std::make_unique<Generate>(); }

}  // namespace burnish
