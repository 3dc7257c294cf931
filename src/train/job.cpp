#include "train/job.h"

#include <numeric>
#include <utility>

#include <fmt/format.h>

#include "core/strings.h"
#include "data/readers/origins.h"
#include "train/agreement.h"

namespace burnish {

const OtherModel* Job::reference() const {
  const auto found = std::ranges::find(other_models, OtherModel::Role::reference, &OtherModel::role);
  return found == other_models.end() ? nullptr : &*found;
}

std::string Job::evaluation_fingerprint() const {
  return (data.eval ? data.eval->fingerprint() : "") + (task ? task->data.eval->fingerprint() : "");
}

Json Job::identity() const {
  Json all = method_identity;
  if (reference() != nullptr) all["reference"] = reference()->spec.fingerprint();
  if (reference() != nullptr && reference()->spec.tuning.follows) all["sync_ref_model"] = true;
  return all;
}

void require_same_job(const Job& job, Json identity, const Ranks& ranks, const Json& place) {
  identity.update({{"model's weights", job.model_spec.fingerprint()},
                   {"evaluation rows", job.evaluation_fingerprint()},
                   {"checkpoints", place}});
  if (const auto found = find_disagreement(identity, ranks.all)) {
    throw InputError(fmt::format("ranks 0 and {} differ in their {}.", found->rank, found->key),
                     "Give every machine the same files, and the same release of Burnish.");
  }
}

std::vector<Example> examples_of(const Dataset& data, const std::vector<int64_t>& rows) {
  std::vector<Example> examples;
  for (const int64_t row : rows) std::ranges::move(data.rows[row], std::back_inserter(examples));
  return examples;
}

std::vector<Example> examples_of(const Dataset& data) {
  std::vector<int64_t> all(data.rows.size());
  std::iota(all.begin(), all.end(), 0);
  return examples_of(data, all);
}

std::vector<std::pair<std::string, std::vector<Example>>> evaluation_sets(const Dataset& data) {
  if (data.named_parts.empty()) return {{"eval_", examples_of(data)}};
  std::vector<std::pair<std::string, std::vector<Example>>> sets;
  for (int64_t first = 0; const auto& [name, count] : data.named_parts) {
    std::vector<int64_t> rows(count);
    std::iota(rows.begin(), rows.end(), std::exchange(first, first + count));
    sets.emplace_back(fmt::format("eval_{}_", name), examples_of(data, rows));
  }
  return sets;
}

int64_t tokens_in(Examples examples) {
  int64_t tokens = 0;
  for (const Example* example : examples) tokens += example->total_length();
  return tokens;
}

void for_each_example(const Splits& data, const std::function<void(const Example&)>& use) {
  for (const Rows& rows : {data.train.rows, data.eval ? data.eval->rows : Rows()}) {
    for (const Row& row : rows) std::ranges::for_each(row, use);
  }
}

void check_rows_fit(const Dataset& data, const DecoderConfig& config) {
  for (const Row& row : data.rows) {
    for (const Example& example : row) {
      try {
        config.check_fits(example);
      } catch (const InputError& error) {
        throw error.at(data.origins.place(example.line));
      }
    }
  }
}

void check_rows_fit(const Splits& data, const DecoderConfig& config) {
  check_rows_fit(data.train, config);
  if (data.eval) check_rows_fit(*data.eval, config);
}

void warn_of_long_rows(const Dataset& data, const DecoderConfig& config, Console& console) {
  const int64_t positions = config.context_length();
  RowTally too_long;
  for (const Row& row : data.rows) {
    const auto found = std::ranges::find_if(row, [&](const Example& example) { return example.length() > positions; });
    if (found != row.end()) too_long.add(found->line);
  }
  if (!too_long) return;
  console.warn(
      fmt::format("{}: the model is made for {}, which is too few for {}.\nLower max_length, or stretch RoPE further "
                  "with --rope_scaling.",
                  data.source, counted(positions, "position"), too_long.describe(data.origins)));
}

}  // namespace burnish
