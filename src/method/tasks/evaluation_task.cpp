#include "train/evaluation_task.h"

#include <set>

#include "method/methods.h"
#include "method/tasks/task.h"

namespace burnish {
namespace {

/// A Task whose options are among a job's, with "eval_" before their names.
class JobTask final : public EvaluationTask {
 public:
  JobTask() { task_.declare(table_); }

  void declare(OptionTable& table) override {
    const auto offer = [&](const std::string& name) -> Option& {
      names_.push_back("eval_" + name);
      Option& option = table.forward(names_.back(), table_, name);
      option.help = "For that task: " + option.help;
      return option;
    };
    table.section("Evaluation");
    table.forward("eval_reward_funcs", table_, "reward_funcs").help =
        "A task for each evaluation: answer the evaluation rows, and judge by these rewards, as `burnish compare` "
        "does.";
    table.forward(names_.emplace_back("eval_task_dataset"), table_, "dataset_name").help =
        "Rows for that task, in place of the evaluation rows.";
    for (const char* name : {"reward_weights", "answer_column", "reward_format", "max_new_tokens", "num_generations",
                             "temperature", "pass_at_k"})
      offer(name);
    // A job that has these gives its own to the task.
    if (!table.share("tools", table_)) offer("tools");
    if (!table.share("reward_python", table_)) offer("reward_python").alias("reward_python");
    for (const char* name : {"environment_factory", "max_tool_calling_iterations", "tool_timeout", "tool_threads",
                             "reward_timeout", "question_column", "chat_template_kwargs"})
      table.share(name, table_);
  }

  bool check(const Invocation& call) override {
    if (!table_.given("reward_funcs")) {
      call.warn_without_effect(names_, "there are no eval_reward_funcs");
      return false;
    }
    if (call.driver_does(Driver::Role::leads))
      throw InputError("eval_reward_funcs needs Burnish's own loop.", "Leave it out, and sample with generate.");
    explaining(
        [&] { task_.load_code(call_.emplace(Invocation{table_, call.console, call.world, call.json, call.driver})); });
    return true;
  }

  [[nodiscard]] bool has_own_rows() const override { return table_.given("dataset_name"); }

  void prepare(Job& job, const SplitOptions& rows, DataRequest request) override {
    explaining([&] {
      data_.eval = read(job, rows, std::move(request));
      job.task.emplace(task_, data_);
      task_.prepare(job);
    });
  }

 private:
  static void explaining(const std::function<void()>& work) {
    try {
      work();
    } catch (const InputError& error) {
      throw InputError("the task of eval_reward_funcs: " + error.problem(),
                       error.remedy() + " The names of a task's options start with eval_.");
    }
  }

  [[nodiscard]] Dataset read(const Job& job, const SplitOptions& rows, DataRequest request) {
    SplitOptions& own = task_.data().splits;
    request.need = Need::evaluation;
    if (!has_own_rows()) {
      own = rows;
      // The job has said which files it reads.
      request.tell = [](std::string_view) {};
    }
    if (own.val_size == 0) {
      Dataset prompts = task_.load_data(job.formatter, request).eval.value();
      show_notes(prompts, job.call.console, " (task)");
      return prompts;
    }
    // Which rows are held out depends on the form in which a method reads them.
    own.val_size = 0;
    own.dataset_weights.clear();
    own.dataset_oversampling = false;
    request.need = Need::training;
    std::set<int64_t> held;
    for (const Example& example : examples_of(job.data.eval.value())) held.insert(example.line);
    Dataset prompts = task_.load_data(job.formatter, request).train;
    // The job of a plan has only a sample of a large file, with lines of its own.
    const size_t count = held.size();
    size_t seen = 0;
    prompts.rows = prompts.rows.filtered(
        [&](const Row& row) { return job.assumed ? seen++ < count : held.erase(row[0].line) > 0; });
    return prompts;
  }

  Task task_;
  OptionTable table_;
  /// Of its options in the job's table.
  std::vector<std::string> names_;
  std::optional<Invocation> call_;
  Splits data_;
};

}  // namespace

std::unique_ptr<EvaluationTask> make_evaluation_task() { return std::make_unique<JobTask>(); }

}  // namespace burnish
