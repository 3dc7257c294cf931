#include "method/sft.h"

#include <utility>

#include <fmt/format.h>

#include "method/loop.h"
#include "method/quantized_base.h"
#include "method/row_view.h"
#include "objective/likelihood.h"
#include "report/progress.h"

namespace burnish {

void Sft::declare(OptionTable& table) {
  options.declare(table, [&] {
    table.choice("loss_type", dynamic_, {{"nll", false}, {"chunked_nll", false}, {"dft", true}},
                 "The targets' negative log-likelihood, or dynamic fine-tuning.");
    data_.declare(table);
  });
}

Splits Sft::load_data(const Formatter& formatter, Console& console) const {
  const Need need = options.wants_evaluation() ? Need::both : Need::training;
  Splits data = load_sft_data(data_, formatter, options.data_seed.value_or(options.seed), need);
  for (const std::string& note : data.train.notes)
    console.warn(fmt::format("{}: {}", data.train.source.string(), note));
  if (data.eval) {
    for (const std::string& note : data.eval->notes) {
      console.warn(fmt::format("{} (evaluation): {}", data.eval->source.string(), note));
    }
  }
  return data;
}

void Sft::run(const Invocation& call) {
  options.runtime.check();
  const ModelFiles files = find_model(options.model, true, show_downloads(call.console));
  options.settle(call.table, files.adapter.has_value(), call.console);
  Blueprint blueprint(files, &options.tuning);
  for (const std::string& note : blueprint.model.notes) call.console.warn(note);
  options.runtime.quantization = settle_quantization(options.runtime.quantization, blueprint, call);
  const Formatter formatter(files.tokenizer, options.format);
  const Splits data = load_data(formatter, call.console);

  const Objective objective = dynamic_ ? dynamic_fine_tuning() : negative_log_likelihood();
  const Method method{.identity = {{"method", "sft"}, {"loss_type", dynamic_ ? "dft" : "nll"}},
                      .learn = [&](Engine& engine, Examples examples,
                                   RandomKey key) { return engine.forward_backward(examples, objective, key); },
                      .evaluate = [&](Engine& engine, Examples examples) { return engine.score(examples, objective); }};
  const Json summary = train(method, options, std::move(blueprint), formatter, data, call);
  if (call.json) call.console.result(to_line(summary));
}

void InspectSft::run(const Invocation& call) {
  const ModelFiles files = find_model(options.model, false, show_downloads(call.console));
  const Formatter formatter(files.tokenizer, options.format);
  show_rows(load_data(formatter, call.console).train, formatter.tokenizer(), call);
}

}  // namespace burnish
