#include "method/method.h"

#include "report/progress.h"

namespace burnish {
namespace {

Step step_of(const Method& method, Engine& engine, Examples examples, std::optional<RandomKey> dropout_key) {
  Step step{engine, {examples, method.group_size, method.scored}, dropout_key};
  if (method.reference) step.reference = method.reference->scores(examples);
  return step;
}

}  // namespace

Metrics Method::learn(Engine& engine, Examples examples, RandomKey dropout_key) const {
  const Step step = step_of(*this, engine, examples, dropout_key);
  return engine.forward_backward(step.batch, objective(step), dropout_key);
}

Metrics Method::evaluate(Engine& engine, const Dataset& rows) const {
  const Stopwatch stopwatch;
  const std::vector<const Example*> examples = examples_of(rows);
  const Step step = step_of(*this, engine, examples, std::nullopt);
  Metrics line;
  for (const auto& [name, value] : engine.evaluate(step.batch, objective(step))) line.add("eval_" + name, value);
  return line + Metrics{{"eval_runtime", stopwatch.seconds()}};
}

}  // namespace burnish
