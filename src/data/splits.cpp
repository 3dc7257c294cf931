#include "data/splits.h"

#include <cmath>
#include <utility>

#include <fmt/format.h>

#include "core/memory.h"
#include "core/random.h"
#include "core/strings.h"
#include "data/row_cache.h"
#include "io/checksums.h"

namespace burnish {
namespace {

/// Less is prepared about as fast as it would be found.
constexpr int64_t least_cached_bytes = 1 << 20;
constexpr int64_t sample_bytes = 1 << 19;

void declare_columns(OptionTable& table, std::string& config, std::vector<std::string>& columns) {
  table.option("dataset_config", config, "The folder within the data set that holds the configuration to read.");
  table.option("dataset_columns", columns, "Columns to read under other names: prompt=question completion=answer.")
      .verbatim();
}

Reading reading_of(const Source& source, bool takes_unnamed = false) {
  std::vector<Path> files = source.files(takes_unnamed);
  const bool is_one_of_users = files.size() == 1 && std::filesystem::exists(source.name);
  return {.name = is_one_of_users ? files[0].string() : source.name,
          .files = std::move(files),
          .columns = source.columns,
          .samples = source.samples};
}

/// The files that a job reads.
struct Readings {
  std::vector<Reading> train;
  std::vector<double> weights;
  std::vector<Reading> eval;
};

void check_options(const SplitOptions& options) {
  const auto refuse_if = [](bool wrong, const std::string& problem, const char* remedy = "Leave one of them out.") {
    if (wrong) throw InputError(problem, remedy);
  };
  refuse_if(options.val_size >= 1 && options.val_size != std::trunc(options.val_size),
            fmt::format("val_size is {}, which is neither a share nor a count.", options.val_size),
            "Give a number below 1, or a whole number of rows.");
  refuse_if(options.val_size > 0 && !options.eval_dataset_name.empty(),
            "val_size and eval_dataset_name both name the evaluation rows.");
  refuse_if(!options.eval_datasets.empty() && (options.val_size > 0 || !options.eval_dataset_name.empty()),
            fmt::format("{} and eval_datasets both name the evaluation rows.",
                        options.val_size > 0 ? "val_size" : "eval_dataset_name"));
  refuse_if(!options.datasets.empty() && !options.dataset_name.empty(),
            "dataset_name and datasets both name the rows.");
}

Mixture mixture_of(const SplitOptions& options, Source defaults) {
  Mixture mixture{.weights = options.dataset_weights};
  defaults.config = options.dataset_config;
  defaults.split = options.dataset_train_split;
  for (const std::string& name : options.dataset_name) mixture.sources.emplace_back(defaults).name = name;
  for (const std::string& entry : options.datasets) mixture.add_entry(entry, defaults);
  if (mixture.sources.empty()) mixture.sources = {defaults};
  mixture.check();
  if (options.dataset_oversampling && mixture.weights.empty()) {
    throw InputError("dataset_oversampling is on, but the sets have no weights.", "Pass --dataset_weights too.");
  }
  return mixture;
}

Reading training_files(const Source& source) {
  if (!source.has_splits() && source.split != "train") {
    throw InputError(fmt::format("dataset_train_split is {}, but {} is one file and has no splits.",
                                 in_quotes(source.split), source.name),
                     "Name a folder of split files, or leave that option out.");
  }
  return reading_of(source);
}

Reading evaluation_files(Source source, const std::string& split, Need need) {
  source.split = split;
  std::string problem = fmt::format("{} has no split {}.", source.name, in_quotes(split));
  try {
    if (source.has_splits() ? source.patterns.empty() : need == Need::evaluation) return reading_of(source);
  } catch (const NoSuchSplit& missing) {
    problem += " " + missing.holdings();
  }
  throw InputError(
      "evaluation needs rows, but " + problem,
      "Pass --eval_dataset_name FILE or --val_size 0.05, or name a folder's split in --dataset_test_split.");
}

Readings find_files(const SplitOptions& options, const Recipe& recipe, const DataRequest& request) {
  Source defaults{.columns = {.named = recipe.columns}, .progress = request.downloads};
  for (const std::string& item : options.dataset_columns) defaults.columns.rename(item);
  const auto [sources, weights] = mixture_of(options, defaults);
  const bool holds_out = options.val_size > 0;
  Readings readings{.weights = weights};
  if (request.need != Need::evaluation || holds_out) {
    for (const Source& source : sources) readings.train.push_back(training_files(source));
  }
  if (!options.eval_datasets.empty()) {
    Mixture named;
    for (const std::string& entry : options.eval_datasets) named.add_entry(entry, defaults);
    if (!named.weights.empty()) throw InputError("an entry of eval_datasets has a fraction.", "Remove it.");
    for (const Source& source : named.sources) readings.eval.push_back(reading_of(source));
  } else if (!options.eval_dataset_name.empty()) {
    defaults.name = options.eval_dataset_name;
    defaults.split = options.dataset_test_split;
    if (defaults.name == sources[0].name) defaults.config = sources[0].config;
    readings.eval = {reading_of(defaults, /*takes_unnamed=*/defaults.name != sources[0].name)};
  } else if (!holds_out && (request.need == Need::both || request.need == Need::evaluation)) {
    for (const Source& source : sources)
      readings.eval.push_back(evaluation_files(source, options.dataset_test_split, request.need));
  }
  return readings;
}

/// Moves a share or a count of the training rows, chosen by `key`, into a split of their own. `part` is these rows'
/// share of all sets'.
Dataset hold_out(Dataset& train, double val_size, double part, RandomKey key) {
  const int64_t size = train.rows.size();
  // 0.07 * 100 is a hair above 7 in binary.
  const double wanted =
      std::ceil((val_size < 1 ? val_size * static_cast<double>(size) : val_size * part / train.thinning) * (1 - 1e-12));
  if (wanted >= static_cast<double>(size)) {
    throw InputError(
        fmt::format("{}: val_size {} leaves none of its {} to train on.", train.source, val_size, counted(size, "row")),
        "Lower val_size.");
  }
  RowWriter held = train.rows.writer();
  const std::vector<int64_t> rank = key.permutation(size);
  auto next = rank.begin();
  train.rows = train.rows.filtered([&](const Row& row) {
    if (*next++ >= static_cast<int64_t>(wanted)) return true;
    held.add(row);
    return false;
  });
  return {.source = train.source, .origins = train.origins, .rows = std::move(held).finish()};
}

/// No row is taken again before all have been.
void draw_rows(Dataset& set, int64_t count, RandomKey key) {
  const std::vector<int64_t> order = key.permutation(set.rows.size());
  RowWriter out = set.rows.writer();
  for (int64_t i = 0; i < count; ++i) out.add(set.rows[order[i % order.size()]]);
  set.rows = std::move(out).finish();
  set.thinning = 1;
}

class Preparation {
 public:
  Preparation(const SplitOptions& options, const Recipe& recipe, const DataRequest& request, Path scratch)
      : options_(options), recipe_(recipe), request_(request), scratch_(std::move(scratch)) {}

  [[nodiscard]] Splits run(const Readings& readings) const {
    Splits splits;
    // The smaller files go first, so that a mistake in them does not wait for the larger.
    std::vector<Dataset> eval = read(readings.eval);
    std::vector<Dataset> train = read(readings.train);
    if (options_.val_size > 0) eval = hold_out_of(train);
    if (request_.need != Need::evaluation) {
      splits.train = mix(std::move(train), readings.weights, options_.dataset_oversampling);
      recipe_.finish(splits.train, true);
    }
    if (!eval.empty()) recipe_.finish(splits.eval.emplace(mix(std::move(eval), {}, false)), false);
    return splits;
  }

 private:
  [[nodiscard]] std::vector<Dataset> read(const std::vector<Reading>& readings) const {
    std::vector<Dataset> sets;
    for (Reading reading : readings) {
      reading.bad_rows = options_.skip_bad_rows ? BadRows::skip : BadRows::fail_and_offer_skip;
      reading.scratch = scratch_;
      reading.sample_bytes = request_.need == Need::lengths ? sample_bytes : 0;
      const std::optional<int64_t> samples = reading.samples;
      if (!samples) reading.most_rows = options_.max_samples;
      RowStream rows(std::move(reading), sets.empty() ? Origins() : sets.back().origins);
      sets.push_back(recipe_.read(rows));
      if (!samples) continue;
      draw_rows(sets.back(), std::min(*samples, options_.max_samples.value_or(*samples)),
                RandomKey(request_.seed).with("num_samples"));
    }
    return sets;
  }

  /// Before the sets are mixed, or a repeated row could be on both sides.
  std::vector<Dataset> hold_out_of(std::vector<Dataset>& sets) const {
    double all = 0;
    for (const Dataset& set : sets) all += set.estimated_rows();
    std::vector<Dataset> held;
    for (Dataset& set : sets) {
      held.push_back(
          hold_out(set, options_.val_size, set.estimated_rows() / all, RandomKey(request_.seed).with("val_size")));
      // The notes are on the whole file, and so on the held-out rows too.
      if (request_.need == Need::evaluation) held.back().notes = set.notes;
    }
    return held;
  }

  const SplitOptions& options_;
  const Recipe& recipe_;
  const DataRequest& request_;
  Path scratch_;
};

std::vector<Path> all_files(const Readings& readings) {
  std::vector<Path> files;
  for (const auto* split : {&readings.train, &readings.eval}) {
    for (const Reading& reading : *split) files.insert(files.end(), reading.files.begin(), reading.files.end());
  }
  return files;
}

/// Changes when one of the files is written to.
std::string stamp_of(const std::vector<Path>& files) {
  std::string stamp;
  for (const Path& file : files)
    stamp += fmt::format("{} {} ", file_size(file), last_write_time(file).time_since_epoch().count());
  return stamp;
}

std::string cache_key(const std::vector<Path>& files, const Recipe& recipe, const Formatter& formatter,
                      const DataRequest& request) {
  Digest key(Digest::Kind::sha256);
  // Another build may tokenise otherwise.
  key.add(to_line({stamp_of({"/proc/self/exe"}), recipe.settings, formatter.fingerprint(), request.seed, request.need,
                   std::vector<std::string>(files.begin(), files.end()), hash_files(files)}));
  return std::move(key).finish();
}

}  // namespace

void SplitOptions::declare(OptionTable& table) {
  table.section("Data");
  table
      .option("dataset_name", dataset_name,
              "A file, a pattern of files, a folder of splits or a name on the hub; or several.")
      .verbatim();
  table.option("datasets", datasets, "In its place, TRL's list of sets, each with its own split, columns and fraction.")
      .verbatim();
  declare_columns(table, dataset_config, dataset_columns);
  table.option("dataset_train_split", dataset_train_split, "The split to train on.");
  table.option("dataset_test_split", dataset_test_split, "The split to evaluate on.");
  table
      .option("dataset_weights", dataset_weights,
              "Each set's share of the training rows. Without them, every row is taken once.")
      .at_least(0);
  table.option("dataset_oversampling", dataset_oversampling,
               "Reach those shares by repeating rows, and not by leaving some out.");
  table.option("eval_dataset_name", eval_dataset_name, "A data set to evaluate on, in place of that split.")
      .alias("eval_dataset");
  table.option("eval_datasets", eval_datasets, "In its place, a list like that of datasets.").verbatim();
  table.option("max_samples", max_samples, "Read only this many rows from the start of each set.").at_least(1);
  table.option("val_size", val_size, "Training rows to hold out for evaluation: a share below 1, or a count.")
      .at_least(0);
  table.option("skip_bad_rows", skip_bad_rows, "Leave out rows that cannot be used, and list them, rather than stop.");
  table.option("dataset_cache_dir", dataset_cache_dir,
               "Where prepared rows are kept; by default, burnish/rows in the user's cache.");

  table.refuse("dataset_streaming", {"false"},
               "Rows are always read and checked before training starts, in little memory.");
  table.refuse("dataset_kwargs", {}, "Rows are always tokenised and masked by Burnish.");
}

std::vector<Path> local_inputs(const SplitOptions& options) {
  Mixture all{.sources = {{.name = options.eval_dataset_name}}};
  for (const std::string& name : options.dataset_name) all.sources.push_back({.name = name});
  for (const auto* entries : {&options.datasets, &options.eval_datasets}) {
    for (const std::string& entry : *entries) all.add_entry(entry, {});
  }
  std::vector<Path> paths;
  for (const Source& source : all.sources) std::ranges::copy(source.local_paths(), std::back_inserter(paths));
  return paths;
}

std::string settings_of(const OptionTable& table) {
  Json settings = Json::object();
  for (const Option& option : table.options()) settings[option.name] = option.value;
  return to_line(settings);
}

Splits load_splits(const SplitOptions& options, const Recipe& recipe, const Formatter& formatter,
                   const DataRequest& request) {
  check_options(options);
  const Readings readings = find_files(options, recipe, request);
  const std::vector<Path> files = all_files(readings);
  const bool has_pipe = !std::ranges::all_of(files, [](const Path& file) { return is_regular_file(file); });
  int64_t bytes = 0;
  for (const Path& file : files) bytes += has_pipe ? 0 : static_cast<int64_t>(file_size(file));
  if (bytes < least_cached_bytes || request.need == Need::lengths) {
    const Path scratch = options.dataset_cache_dir.empty() ? Path() : RowCache(options.dataset_cache_dir).folder();
    return Preparation(options, recipe, request, scratch).run(readings);
  }

  const RowCache cache(options.dataset_cache_dir);
  const std::string stamp = stamp_of(files);
  return cache.find_or_prepare(cache_key(files, recipe, formatter, request), [&] {
    if (request.note) request.note(fmt::format("Preparing {} of rows.", byte_size(bytes)));
    Splits splits = Preparation(options, recipe, request, cache.folder()).run(readings);
    if (stamp_of(files) == stamp) return splits;
    throw InputError("a data file changed while it was read.", "Start the job again once the file is whole.");
  });
}

void PlainSource::declare(OptionTable& table, std::string help) {
  table.option("dataset_name", source.name, std::move(help));
  table.option("dataset_train_split", source.split, "The split to take from a folder or from the hub.").alias("split");
  declare_columns(table, source.config, columns);
}

Reading PlainSource::reading(const DownloadProgress& downloads) const {
  Source whole = source;
  whole.progress = downloads;
  for (const std::string& item : columns) whole.columns.rename(item);
  return reading_of(whole);
}

}  // namespace burnish
