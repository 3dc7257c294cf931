#include "method/training_command.h"

#include <fmt/format.h>

#include "method/loop.h"
#include "method/online/open_loop.h"
#include "method/quantized_base.h"
#include "report/metrics_log.h"
#include "report/progress.h"

namespace burnish {
namespace {

void show_metrics(const Metrics& metrics, const Invocation& call) {
  if (call.json) return call.console.result(to_line(to_json(metrics)));
  for (const auto& [name, value] : metrics) call.console.result(fmt::format("{:<26}{:>12.6g}", name, value));
}

}  // namespace

void TrainingCommand::declare(OptionTable& table) {
  options_.schedule.learning_rate = traits().learning_rate;
  options_.tuning.disable_dropout = traits().disable_dropout;
  options_.steps.takes_batch_size = !traits().has_own_batch_size;
  options_.tuning.frozen = mode_ == Mode::evaluate;
  options_.declare(table, [&] { declare_method(table); });
  if (traits().head == Head::tokens) {
    table.refuse("lora_task_type", {"CAUSAL_LM", "SEQ_2_SEQ_LM"}, "This command trains a language model.");
  } else {
    table.refuse("lora_task_type", {"SEQ_CLS", "CAUSAL_LM"}, "The adapter is saved as SEQ_CLS, with its head.");
  }
}

Formatter TrainingCommand::formatter_for(const ModelFiles& files) const {
  FormatOptions format = options_.format;
  format.decoder_start = decoder_start_in(files.base);
  if (format.decoder_start && !traits().takes_encoder) {
    throw InputError(fmt::format("{} is an encoder-decoder, which this method cannot train.", files.base_name),
                     "Use it with sft, ppo, grpo or rloo.");
  }
  return {files.tokenizer, format};
}

Splits TrainingCommand::read_rows(const Formatter& formatter, Console& console) const {
  const Need need = mode_ == Mode::evaluate       ? Need::evaluation
                    : options_.wants_evaluation() ? Need::both
                                                  : Need::training;
  Splits data = load_data(formatter, options_.data_seed.value_or(options_.seed), need);
  const auto warn = [&](const Dataset& rows, std::string_view part) {
    for (const std::string& note : rows.notes) console.warn(fmt::format("{}{}: {}", rows.source.string(), part, note));
  };
  warn(data.train, "");
  if (data.eval) warn(*data.eval, " (evaluation)");
  return data;
}

void TrainingCommand::run(const Invocation& call) {
  Console& console = call.console;
  if (mode_ == Mode::inspect) {
    const Formatter formatter = formatter_for(find_model(options_.model, false, show_downloads(console)));
    return show_rows(read_rows(formatter, console).train, traits().rows, formatter.tokenizer(), call);
  }

  options_.runtime.check();
  check(call, options_);
  const ModelFiles files = find_model(options_.model, true, show_downloads(console));
  options_.settle(call, files.adapter.has_value());
  Blueprint blueprint(files, &options_.tuning, traits().head);
  for (const std::string& note : blueprint.model.notes) console.warn(note);
  options_.runtime.quantization = settle_quantization(options_.runtime.quantization, blueprint, call);
  const Formatter formatter = formatter_for(files);
  const bool is_open_loop = call.driver != nullptr && call.driver->leads_loop;
  require(!is_open_loop || traits().is_online, "only an online method has an open loop");
  const Splits data = is_open_loop ? Splits() : read_rows(formatter, console);
  check_rows_fit(data, blueprint.config);

  Job job{options_, std::move(blueprint), formatter, data, call, traits().is_online};
  const std::unique_ptr<Method> method = method_for(job);
  if (mode_ == Mode::evaluate) return show_metrics(evaluate(*method, job), call);
  const Json summary =
      train(*method, job, [&](TrainingRun& run) { is_open_loop ? follow_driver(run, job) : run.to_end(); });
  if (call.json) console.result(to_line(summary));
}

}  // namespace burnish
