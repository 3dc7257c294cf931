#include "data/mixture.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/strings.h"
#include "data/forms/axolotl/schema.h"
#include "data/forms/factory_schema.h"
#include "io/formats/json_keys.h"

namespace burnish {
namespace {

/// A pattern, a list of them, or either for each split.
FilesBySplit data_files_of(const Json& entry) {
  if (!is_set(entry, "data_files")) return {};
  if (!entry["data_files"].is_object()) return {{"train", texts_at(entry, "data_files")}};
  FilesBySplit splits;
  for (const auto& [split, files] : entry["data_files"].items())
    splits.emplace_back(split, texts_at(entry["data_files"], split));
  return splits;
}

/// In an entry with one of Axolotl's types, the keys that do not say where the rows are belong to that type.
Json take_typed_keys(Json& entry) {
  Json typed = std::exchange(entry, Json::object());
  for (const char* key :
       {"path", "name", "data_dir", "data_files", "split", "revision", "encoding", "num_samples", "fraction"}) {
    if (typed.contains(key)) entry[key] = typed[key];
    typed.erase(key);
  }
  return typed;
}

/// How many rows each set gives.
std::vector<double> counts_of(const std::vector<Dataset>& sets, const std::vector<double>& weights, bool oversamples) {
  std::vector<double> counts(sets.size());
  std::ranges::transform(sets, counts.begin(), &Dataset::estimated_rows);
  if (weights.empty()) return counts;
  const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
  std::vector<double> totals;
  for (size_t i = 0; i < sets.size(); ++i) {
    if (weights[i] > 0) totals.push_back(counts[i] / (weights[i] / sum));
  }
  const double total = oversamples ? std::ranges::max(totals) : std::ranges::min(totals);
  for (size_t i = 0; i < sets.size(); ++i) {
    constexpr int most_repeats = 1000;
    counts[i] = std::nearbyint(weights[i] / sum * total);
    if (counts[i] <= most_repeats * sets[i].estimated_rows()) continue;
    throw InputError(
        fmt::format("the weights would repeat {} more than {} times.", sets[i].source, with_commas(most_repeats)),
        "Lower its weight, or turn dataset_oversampling off.");
  }
  return counts;
}

}  // namespace

Source source_of(Json entry, Source source) {
  if (has(entry, "type")) source.columns.schema = axolotl_schema(take_typed_keys(entry));
  refuse_other_keys(entry,
                    {"path", "name", "data_dir", "data_files", "split", "columns", "fraction", "num_samples",
                     "formatting", "tags", "take", "type", "revision", "field", "encoding"},
                    "an entry");
  source.name = field<std::string>(entry, "path");
  source.config = field<std::string>(entry, "name", source.config);
  source.data_dir = field<std::string>(entry, "data_dir", "");
  source.revision = field<std::string>(entry, "revision", source.revision);
  source.options = {.encoding = field<std::string>(entry, "encoding", source.options.encoding),
                    .field = field<std::string>(entry, "field", source.options.field)};
  source.split = field<std::string>(entry, "split", source.split);
  source.data_files = data_files_of(entry);
  if (has(entry, "num_samples")) {
    const auto samples = field<double>(entry, "num_samples");
    if (samples <= 0 || samples > 1e9 || (samples > 1 && samples != std::trunc(samples))) {
      throw InputError(
          fmt::format("num_samples is {}, but must be a whole number from 1 to 1e9, or a share below 1.", samples));
    }
    source.samples = samples;
  }
  if (has(entry, "formatting")) {
    source.columns.schema = std::make_shared<FactorySchema>(entry);
  } else if (has(entry, "tags") || has(entry, "take")) {
    throw InputError("the entry has tags or take, but no formatting.", "Add formatting: alpaca or sharegpt.");
  } else if (has(entry, "columns") && entry["columns"].is_object()) {
    source.columns.rename(entry["columns"].dump());
  } else {
    source.columns.kept = texts_at(entry, "columns");
  }

  // These paths name a loader of `datasets`, and leave it to data_files or data_dir to say where the rows are.
  constexpr std::array loaders = {"json", "csv", "parquet", "arrow", "text"};
  if (std::ranges::count(loaders, source.name) == 0) return source;
  if (source.data_files.empty() && source.data_dir.empty()) {
    throw InputError(fmt::format("path is {}, and so needs data_files or a data_dir.", source.name),
                     "Add one of them.");
  }
  source.name = std::exchange(source.data_dir, {});
  source.config.clear();
  return source;
}

void Mixture::add_entry(const std::string& entry, const Source& defaults) {
  try {
    const Json json = entry.starts_with('{') ? parse_json(entry, "JSON") : Json{{"path", entry}};
    sources.push_back(source_of(json, defaults));
    if (has(json, "fraction")) weights.push_back(field<double>(json, "fraction"));
  } catch (const InputError& error) {
    throw error.at(fmt::format("datasets, at {}", in_quotes(entry)));
  }
}

void Mixture::check() const {
  if (weights.empty()) return;
  if (weights.size() != sources.size()) {
    throw InputError(fmt::format("there are {} for {}.", counted(std::ssize(weights), "weight"),
                                 counted(std::ssize(sources), "data set")),
                     "Give each set one, in dataset_weights or as its fraction, or give none.");
  }
  if (std::ranges::min(weights) < 0 || std::ranges::max(weights) == 0) {
    throw InputError(fmt::format("the data sets' weights are {}.", fmt::join(weights, ", ")),
                     "Make none negative, and one positive.");
  }
}

Dataset mix(std::vector<Dataset> sets, const std::vector<double>& weights, bool oversamples) {
  if (sets.size() == 1) return std::move(sets[0]);
  const std::vector<double> counts = counts_of(sets, weights, oversamples);
  Dataset mixed{.origins = sets.back().origins, .thinning = std::ranges::max(sets, {}, &Dataset::thinning).thinning};
  RowWriter out = sets[0].rows.writer();
  for (size_t i = 0; i < sets.size(); ++i) {
    const Dataset& set = sets[i];
    const auto count = static_cast<int64_t>(std::ceil(counts[i] / mixed.thinning));
    for (int64_t row = 0; row < count; ++row) out.add(set.rows[row % set.rows.size()]);
    mixed.source += (i == 0 ? "" : " + ") + set.source;
    for (const std::string& note : set.notes) mixed.notes.push_back(fmt::format("In {}: {}", set.source, note));
    if (count == set.rows.size()) continue;
    mixed.notes.push_back(fmt::format("The weights take {} from the {} of {}.", counted(count, "row"),
                                      with_commas(set.rows.size()), set.source));
  }
  mixed.rows = std::move(out).finish();
  return mixed;
}

}  // namespace burnish
