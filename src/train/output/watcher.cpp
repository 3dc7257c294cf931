#include "train/output/watcher.h"

#include <cmath>
#include <random>
#include <utility>

#include <fmt/format.h>

#include "core/version.h"
#include "report/metrics_log.h"
#include "report/page/page.h"
#include "report/run_record.h"
#include "report/sinks/sink.h"
#include "train/output/wandb.h"
#include "train/planning/planning.h"

namespace burnish {
namespace {

constexpr double seconds_between_records = 60;

std::string new_id() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

/// The record of the run that this start continues. A resume into another folder is a new run.
Json earlier_record(const OutputOptions& output, const std::optional<Path>& checkpoint) {
  const bool goes_on = output.is_restart() || (checkpoint && equivalent(*checkpoint / "..", Path(output.folder)));
  return goes_on ? read_run_record(output.folder) : Json::object();
}

std::vector<std::string> datasets_in(const Json& options) {
  std::vector<std::string> names;
  for (const Json& name : member(options, "dataset_name")) names.push_back(name);
  for (const Json& text : member(options, "datasets")) {
    const Json entry = Json::parse(text.get<std::string>(), nullptr, /*allow_exceptions=*/false);
    if (member(entry, "path").is_string()) names.push_back(entry["path"]);
  }
  return names;
}

}  // namespace

Watcher::Watcher(const Job& job, const char* main_metric, const StepPlan& steps, const Plan& layout,
                 Json planned_memory, const std::optional<Path>& checkpoint)
    : options_(job.options),
      console_(job.call.console),
      leads_(layout.placement.ranks.leads()),
      device_(layout.placement.device),
      resolved_(job.call.table, job.call.world.all().size()) {
  if (!leads_) return;
  const Path folder = options_.output.folder;
  const Json earlier = earlier_record(options_.output, checkpoint);
  const bool goes_on = member(earlier, "id").is_string() && member(earlier, "started").is_number_integer();
  if (member(earlier, "seconds").is_number()) earlier_seconds_ = earlier["seconds"];
  facts_ = {.report = options_.report,
            .folder = folder,
            .id = goes_on ? earlier["id"].get<std::string>() : new_id(),
            .started = goes_on ? earlier["started"].get<int64_t>() : std::time(nullptr),
            .resumes = goes_on || checkpoint,
            .options = resolved_.all,
            .environment = this_environment()};
  const std::string& run_name = options_.report.run_name;
  card_ = {.name = run_name.empty() ? canonical(folder).filename().string() : run_name,
           .method = job.method_identity.at("method"),
           .base = job.model_spec.files.base_name,
           .is_adapter = job.model_spec.tuning.lora.has_value(),
           .is_reward_model = job.model_spec.tuning.head != Head::tokens && !job.is_online,
           .datasets = datasets_in(resolved_.all)};
  for (const OtherModel& other : job.other_models) {
    const ModelFiles& its = other.spec.files;
    if (other.role == OtherModel::Role::teacher)
      card_.teacher = its.adapter ? canonical(*its.adapter).string() : its.base_name;
  }
  if (const ModelSpec& model = job.model_spec; card_.is_adapter) {
    card_.needs_multimodal_class =
        !card_.is_reward_model && model.config.names.layers.find("language_model") != std::string::npos;
    if (model.config.vocabulary != model.config.saved_vocabulary) card_.vocabulary = model.config.vocabulary;
    const std::vector<TokenId> stops = model.stop_tokens(job.formatter.stop_tokens());
    if (!card_.is_reward_model && stops != model.base_stop_tokens()) card_.stop_tokens = stops;
  }
  const bool has_end = !job.is_open_loop() || options_.steps.max_steps > 0;
  record_ = {{"burnish_version", version()},
             {"id", facts_.id},
             {"started", facts_.started},
             {"method", card_.method},
             {"headline", main_metric},
             {"status", "unfinished"},
             {"total_steps", has_end ? Json(steps.total_steps()) : Json()},
             {"layout", layout.describe()},
             {"matmul_dtype", dtype_name(options_.runtime.factor_dtype())},
             {"planned_memory", std::move(planned_memory)},
             {"options", resolved_.all},
             {"given", resolved_.given}};
}

Watcher::~Watcher() { end(RunEnd::failed); }

void Watcher::or_warn(const std::function<void()>& work) {
  try {
    work();
  } catch (const std::exception& error) {
    if (warnings_.insert(error.what()).second) console_.warn(error.what());
  }
}

void Watcher::begin(int64_t step) {
  if (!leads_) return;
  is_running_ = true;
  since_begin_ = {};
  record_["step"] = step;
  write_record();
  or_warn([&] { resolved_.write(facts_.folder, card_.method); });
  if (const std::string note = options_.report.note_on_others(); !note.empty()) console_.note(note);
  or_warn([&] { start_sinks(); });
}

void Watcher::start_sinks() {
  const std::vector<std::string> names = options_.report.dashboards();
  if (names.empty()) return;
  std::vector<LogLine> earlier;
  for_each_log_line(facts_.folder / MetricsLog::file_name, [&](const Json& line) {
    Metrics metrics;
    for (const auto& [name, value] : line.items()) {
      if (name != "step") metrics.add(name, value.is_number() ? value.get<double>() : NAN);
    }
    earlier.push_back({line["step"], seconds_since_1970(), std::move(metrics)});
  });
  facts_.earlier_lines = earlier.size();
  for (const std::string& name : names) {
    const auto make = name == "tensorboard" ? tensorboard_sink : name == "mlflow" ? mlflow_sink : wandb_sink;
    AsyncSink& sink = sinks_.emplace_back(name, make, facts_);
    for (const LogLine& line : earlier) sink.push(line);
  }
}

void Watcher::add(const Json& fields) {
  if (leads_) record_.update(fields);
}

void Watcher::log(int64_t step, const Metrics& line) {
  for (AsyncSink& sink : sinks_) sink.push({step, seconds_since_1970(), line});
}

void Watcher::reach(int64_t step) {
  if (!leads_) return;
  for (AsyncSink& sink : sinks_) sink.tell(console_);
  record_["step"] = step;
  if (since_begin_.seconds() < next_record_) return;
  next_record_ = since_begin_.seconds() + seconds_between_records;
  write_record();
}

void Watcher::write_record() {
  or_warn([&] {
    const Path path = facts_.folder / run_record_name;
    if (exists(path) && !is_run_record(path))
      throw Error(fmt::format("{} is your own, so it stays, and a report will have only curves and completions.",
                              path.string()));
    record_["seconds"] = earlier_seconds_ + since_begin_.seconds();
    // The other ranks are asked only at the end.
    if (record_["status"] != "finished") record_["peak_memory"] = Json::array({own_peak_memory(device_)});
    write_file(path, record_.dump(1, ' ', false, Json::error_handler_t::replace) + "\n");
  });
}

Json Watcher::trainer_state(const Json& summary, const RunState& state) const {
  const int64_t total = has(record_, "total_steps") ? record_["total_steps"].get<int64_t>() : state.step;
  const auto every = [&](const Interval& cadence) { return as_steps(cadence.steps, total); };
  const double epoch = summary.value("epoch", 0.0);
  const bool has_best = state.best.step > 0;
  const Path best = checkpoint_path(facts_.folder, state.best.step);
  return {{"global_step", state.step},
          {"max_steps", total},
          {"epoch", epoch},
          {"num_train_epochs", std::llround(std::ceil(epoch))},
          {"logging_steps", every(options_.logging)},
          {"eval_steps", every(options_.evaluation)},
          {"save_steps", every(options_.saving)},
          {"train_batch_size", options_.steps.batch_size},
          {"num_input_tokens_seen", state.tokens},
          {"best_metric", has_best ? Json(state.best.value) : Json()},
          {"best_global_step", has_best ? Json(state.best.step) : Json()},
          {"best_model_checkpoint", has_best && exists(best) ? Json(best.string()) : Json()}};
}

void Watcher::finish(const Json& summary, const RunState& state) {
  if (!leads_) return;
  for (const char* name : {"peak_memory", "preview"}) {
    if (summary.contains(name)) record_[name] = summary[name];
  }
  card_.results = summary;
  or_warn([&] { card_.write(facts_.folder); });
  or_warn([&] {
    OwnFiles(facts_.folder).add({trainer_state_name});
    write_trainer_state(facts_.folder, trainer_state(summary, state));
  });
  end(RunEnd::finished);
}

void Watcher::end(RunEnd how) {
  if (!std::exchange(is_running_, false)) return;
  for (AsyncSink& sink : sinks_) sink.end(how);
  record_["status"] = how == RunEnd::finished ? "finished" : how == RunEnd::stopped ? "stopped" : "failed";
  write_record();
  or_warn([&] {
    if (!options_.report.plot_loss) return;
    write_page({facts_.folder}, facts_.folder / page_name);
    console_.note(fmt::format("Wrote {}.", (facts_.folder / page_name).string()));
  });
  const auto deadline =
      std::chrono::steady_clock::now() + std::chrono::milliseconds(std::llround(1000 * options_.report.timeout));
  for (AsyncSink& sink : sinks_) sink.await(deadline, console_);
  sinks_.clear();
}

}  // namespace burnish
