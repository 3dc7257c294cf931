#include <list>

#include <fmt/format.h>

#include "cli/commands/commands.h"
#include "cli/commands/generator.h"
#include "core/strings.h"
#include "method/tasks/comparison.h"
#include "ops/kernels/cpu/arena.h"
#include "report/comparison_table.h"
#include "report/page/page.h"
#include "train/agreement.h"
#include "train/evaluation.h"
#include "train/planning/planning.h"

namespace burnish {
namespace {

constexpr std::array comparison_files = {"comparison.json", "answers.jsonl", page_name};

TrainingOptions with_model(TrainingOptions options, const std::string& name) {
  options.model.name = name;
  return options;
}

/// One of the models, with the task in its own tokens. Nothing of it has been loaded.
struct Contestant {
  Contestant(const std::string& name, const TrainingOptions& common, Task shared, const DataRequest& request,
             const Invocation& call)
      : options(with_model(common, name)),
        task(std::move(shared)),
        model(read_as_trained(options.model, options.runtime, options.format, task.data().form, call)),
        base(to_line({model.spec.files.base.string(), options.runtime.quantization.name()})),
        data(task.load_data(model.formatter, request)),
        job{options, std::move(model.spec), model.formatter, data, call, /*is_online=*/true} {
    job.method_identity = task.prepare(job);
  }

  TrainingOptions options;
  Task task;
  PromptedModel model;
  /// The same for those that can share their base's weights.
  std::string base;
  Splits data;
  Job job;
  std::optional<std::vector<JudgedRow>> rows;
};

/// Has all that share the base of the first answer their tasks, in turn.
void run_on_one_base(std::list<Contestant>::iterator first, std::list<Contestant>::iterator end) {
  const Ranks ranks = arrange_ranks(first->job);
  // Otherwise the plan counts the pages of the models that have had their turn.
  cpu::return_unused_memory();
  const Plan plan = plan_layout(first->job, first->task, nullptr, 0, ranks);
  std::unique_ptr<LoadedModels> models;
  for (Contestant& one : std::ranges::subrange(first, end)) {
    if (one.base != first->base) continue;
    if (ranks.all.size() > 1) require_same_job(one.job, one.job.identity(), ranks);
    const Dataset& prompts = one.data.eval.value();
    one.job.call.console.note(fmt::format("{} answers {} of {}.", one.options.model.name,
                                          counted(prompts.rows.size(), "row"), prompts.source));
    models = std::make_unique<LoadedModels>(one.job, plan, LogProbCache(), models.get());
    Evaluator evaluator(*models);
    one.rows = one.task.judge(evaluator, pointers_to(examples_of(prompts)));
  }
}

/// Judges models on the same rows, and says whether they differ.
class Compare final : public Command {
 public:
  void declare(OptionTable& table) override;
  void run(const Invocation& call) override;

 private:
  /// Throws InputError if results there would be lost.
  [[nodiscard]] Path output_folder() const;
  [[nodiscard]] std::list<Contestant> prepare(const Invocation& call) const;

  std::vector<std::string> names_;
  TrainingOptions options_;
  Task task_;
  std::string output_;
  bool overwrites_ = false;
};

void Compare::declare(OptionTable& table) {
  table.section("Model");
  table
      .option("models", names_,
              "Models or adapters, by folder or hub name. Each is measured against the first. They may come right "
              "after the command, without this name.")
      .alias("model_name_or_path")
      .verbatim();
  options_.model.declare_common(table);
  options_.runtime.declare(table);
  task_.declare(table);
  table.option("seed", options_.seed, "Decides the draws, which are the same for every model.");
  table.section("Data");
  options_.format.declare(table);
  declare_use_of_template(table, task_.data().form.asks_in_chat);
  table.section("Layout");
  options_.placement.declare(table, /*trains=*/false);
  table.section("Output");
  table.option("output_dir", output_,
               "The folder for the answers and the report; by default a new one, such as comparison-2.");
  table.option("overwrite_output_dir", overwrites_, "Replace an earlier comparison there.");
}

Path Compare::output_folder() const {
  if (output_.empty()) {
    Path folder = "comparison";
    for (int number = 2; exists(folder); ++number) folder = fmt::format("comparison-{}", number);
    return folder;
  }
  const Path folder = output_;
  const bool is_comparison = exists(folder / comparison_files[0]);
  for (const char* name : comparison_files) {
    if (!exists(folder / name) || (is_comparison && overwrites_)) continue;
    throw InputError(
        fmt::format("{} is there already.", (folder / name).string()),
        is_comparison ? "Name another --output_dir, or pass --overwrite_output_dir." : "Name another --output_dir.");
  }
  return folder;
}

std::list<Contestant> Compare::prepare(const Invocation& call) const {
  DataRequest request = request_on(call.console, options_.seed, Need::evaluation);
  std::list<Contestant> all;
  for (const std::string& name : names_) {
    const Contestant& one = all.emplace_back(name, options_, task_, request, call);
    request.tell = [](std::string_view) {};
    const Dataset& prompts = one.data.eval.value();
    if (all.size() == 1 || prompts.notes != all.front().data.eval.value().notes) show_notes(prompts, call.console);
    if (one.job.other_models.empty() ||
        one.options.runtime.quantization.name() == all.front().options.runtime.quantization.name())
      continue;
    throw InputError(
        fmt::format("{} and {} are quantised differently, and so would their reward model be.", names_[0], name),
        "Say how all are to be, as with --load_in_4bit true or --load_in_4bit false.");
  }
  return all;
}

void Compare::run(const Invocation& call) {
  if (names_.empty())
    throw InputError("no model is named.",
                     "Put the models before the options: `burnish compare BASE TUNED... --dataset_name ROWS`.");
  call.warn_without_effect({"eval_names"}, "a comparison is over all its rows");
  if (output_.empty()) call.warn_without_effect({"overwrite_output_dir"}, "there is no output_dir");
  // It is checked before any download, and made only once the models and the rows have proved usable.
  from_leader(call.world.all(), [&] { return Json(output_folder().string()); });
  options_.runtime.check();
  task_.load_code(call);
  start_device(options_.runtime, call);
  note_arithmetic(options_.runtime, call);
  std::list<Contestant> all = prepare(call);
  const Path folder = from_leader(call.world.all(), [&] {
                        const Path free = output_folder();
                        make_folder(free);
                        return Json(free.string());
                      }).get<std::string>();

  std::vector<std::vector<JudgedRow>> rows;
  for (auto one = all.begin(); one != all.end(); ++one) {
    if (!one->rows) run_on_one_base(one, all.end());
    rows.push_back(std::move(one->rows.value()));
  }
  const Comparison comparison(names_, std::move(rows), all.front().data.eval.value().origins);
  Json summary = comparison.summary();
  summary["output_dir"] = folder.string();
  call.console.result(call.json ? to_line(summary) : comparison_text(summary));
  for (const Json& model : summary["models"]) {
    if (model["metrics"]["clipped_ratio"] <= 0.1) continue;
    call.console.warn(
        "over a tenth of a model's answers were cut off, which may have cost it rewards.\nRaise --max_new_tokens.");
    break;
  }
  from_leader(call.world.all(), [&] {
    const std::vector<Json> answers = comparison.answers();
    std::string lines;
    for (const Json& answer : answers) lines += to_line(answer) + "\n";
    write_json(folder / comparison_files[0], summary);
    write_file(folder / comparison_files[1], lines);
    write_comparison_page(summary, answers, folder / page_name);
    return Json();
  });
  call.console.note(fmt::format("The answers are in {}, and side by side in {}.",
                                (folder / comparison_files[1]).string(), (folder / page_name).string()));
}

}  // namespace

std::unique_ptr<Command> make_compare() { return std::make_unique<Compare>(); }

}  // namespace burnish
