#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "cli/commands/commands.h"
#include "core/strings.h"
#include "data/examples/preference_data.h"
#include "data/splits.h"
#include "engine/runtime.h"
#include "report/progress.h"
#include "train/job.h"
#include "train/model_options.h"
#include "train/output/model_record.h"

namespace burnish {
namespace {

/// The next rows of one form. Results are printed after each such run.
std::vector<int64_t> rows_from(const Dataset& data, int64_t first) {
  constexpr int64_t most = 64;
  std::vector<int64_t> rows;
  for (int64_t i = first; i < std::min(first + most, std::ssize(data.rows)); ++i) {
    if (data.rows[i].size() != data.rows[first].size()) break;
    rows.push_back(i);
  }
  return rows;
}

std::string line_for(const std::vector<double>& scores, bool as_json) {
  if (scores.size() == 1) return as_json ? to_line({{"score", scores[0]}}) : fmt::format("{:.6g}", scores[0]);
  if (as_json) return to_line({{"chosen_score", scores[0]}, {"rejected_score", scores[1]}});
  return fmt::format("{:.6g}\t{:.6g}", scores[0], scores[1]);
}

/// Gives each row of a file to a reward model.
class ScoreRows final : public Command {
 public:
  void declare(OptionTable& table) override;
  void run(const Invocation& call) override;

 private:
  ModelOptions model_;
  RuntimeOptions runtime_;
  FormatOptions format_;
  PlainSource data_;
};

void ScoreRows::declare(OptionTable& table) {
  table.section("Model");
  model_.declare(table);
  runtime_.declare(table);
  table.section("Data");
  data_.declare(table, "A data set of rows with text, messages, prompt and completion, or chosen and rejected.");
  format_.declare(table);
}

void ScoreRows::run(const Invocation& call) {
  runtime_.check();
  start_device(runtime_, call);
  note_arithmetic(runtime_, call);
  if (data_.ignores_split()) {
    call.warn_without_effect({"dataset_train_split"}, "dataset_name is one file");
  }
  const ModelFiles files = find_model(model_, true, show_downloads(call.console));
  ModelSpec model_spec(files, nullptr, Head::score);
  vet_for_model(runtime_, model_spec.config, call.world.all(), call.warner());
  use_as_trained(files, call, [&](OptionTable& table) {
    format_.declare(table);
    runtime_.quantization.declare(table);
  });
  format_.skipped_pad = skipped_pad(files, /*saves_config=*/false);
  runtime_.quantization = settle_quantization(runtime_.quantization, model_spec, call);
  const Dataset data = load_rows_to_score(data_.input(request_on(call.console)), Formatter(files.tokenizer, format_));
  show_notes(data, call.console);
  check_rows_fit(data, model_spec.config);

  Policy model(std::move(model_spec), runtime_, {}, RandomKey(0));
  Engine engine(model, {}, 0, call.warner());
  int64_t pairs = 0;
  int64_t agreed = 0;
  for (int64_t next = 0; next < std::ssize(data.rows);) {
    const size_t row_size = data.rows[next].size();
    const std::vector<Example> examples = examples_of(data, rows_from(data, next));
    const Tensor scores_S = engine.score({pointers_to(examples), row_size, Scored::last_token})[Score::value];
    for (const Tensor& row : scores_S.split(static_cast<int64_t>(row_size))) {
      if (!row.isfinite().all().item<bool>()) {
        throw Error(fmt::format("{}: its score is not finite.", data.origins.place(data.rows[next][0].line)),
                    "The model's weights are damaged, or too large for this --dtype.");
      }
      const std::vector<double> scores(row.const_data_ptr<double>(), row.const_data_ptr<double>() + row_size);
      call.console.result(line_for(scores, call.json));
      pairs += row_size == 2 ? 1 : 0;
      agreed += scores.front() > scores.back() ? 1 : 0;
      ++next;
    }
  }
  if (pairs > 0) call.console.note(fmt::format("Chosen scores higher in {} of {}.", agreed, counted(pairs, "pair")));
}

}  // namespace

std::unique_ptr<Command> make_score() { return std::make_unique<ScoreRows>(); }

}  // namespace burnish
