#include "data/splits.h"

#include <cmath>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "core/memory.h"
#include "core/os/system.h"
#include "core/random.h"
#include "core/strings.h"
#include "data/held_out.h"
#include "data/row_cache.h"
#include "data/sources/job_files.h"
#include "io/files/digest.h"
#include "io/files/encoding.h"

namespace burnish {
namespace {

/// Less is prepared about as fast as it would be found.
constexpr int64_t least_cached_bytes = 1 << 20;
constexpr int64_t sample_bytes = 1 << 19;

void declare_source(OptionTable& table, std::string& config, std::string& revision, FileOptions& files,
                    std::vector<std::string>& columns, std::vector<std::string>& ignored) {
  table.option("dataset_config", config,
               "The configuration to read: one that the data set's README lists, or else a folder within it.");
  table.option("dataset_revision", revision, "The branch, tag or commit of a data set on the hub; by default, main.");
  table.option("dataset_encoding", files.encoding,
               "The encoding of text files that have no byte-order mark, such as cp1252; by default, UTF-8.");
  table.option("dataset_field", files.field,
               "The key of a JSON object, or the sheet of a workbook, that holds the rows.");
  table.option("dataset_columns", columns, "Columns to read under other names: prompt=question completion=answer.")
      .verbatim();
  table.option("ignore_fields", ignored, "Columns, and keys of messages, to leave out on purpose.");
}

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
  const std::vector<std::string>& names = options.eval_names;
  refuse_if(!names.empty() && (names.size() != options.eval_datasets.size() ||
                               std::set(names.begin(), names.end()).size() != names.size()),
            fmt::format("eval_names is {}, and eval_datasets has {}.", to_line(names),
                        counted(std::ssize(options.eval_datasets), "set")),
            "Give each set a name of its own.");
  if (!options.files.encoding.empty()) check_encoding(options.files.encoding);
}

/// Takes `count` of the rows in the order of `key`. No row is taken again before all have been.
void draw_rows(Dataset& set, int64_t count, RandomKey key) {
  const std::vector<int64_t> order = key.permutation(set.rows.size());
  RowWriter out = set.rows.writer();
  for (int64_t i = 0; i < count; ++i) out.add(set.rows[order[i % order.size()]]);
  set.rows = std::move(out).finish();
  set.thinning = 1;
}

class SplitLoader {
 public:
  SplitLoader(const SplitOptions& options, const RowPreparation& preparation, const DataRequest& request, Path scratch)
      : options_(options), preparation_(preparation), request_(request), scratch_(std::move(scratch)) {}

  [[nodiscard]] Splits run(const JobFiles& job_files) const {
    Splits splits;
    // The smaller files go first, so that a mistake in them does not wait for the larger.
    std::vector<Dataset> eval = read(job_files.eval);
    std::vector<Dataset> train = read(job_files.train);
    if (options_.val_size > 0) {
      eval = hold_out_and_draw(train, job_files.train);
    } else {
      draw(eval, job_files.eval);
      draw(train, job_files.train);
    }
    const bool are_named = !options_.eval_names.empty();
    if (!eval.empty()) splits.eval = mix(eval, {}, false);
    if (request_.need != Need::evaluation) {
      splits.train = mix(std::move(train), job_files.weights, options_.dataset_oversampling);
      if (splits.eval) note_shared_rows(splits.train, *splits.eval);
      preparation_.finish(splits.train, true);
    }
    if (splits.eval && are_named) finish_apart(std::move(eval), *splits.eval);
    if (splits.eval && !are_named) preparation_.finish(*splits.eval, false);
    return splits;
  }

 private:
  /// No row is packed or shuffled into another set's part.
  void finish_apart(std::vector<Dataset> sets, Dataset& all) const {
    for (size_t i = 0; i < sets.size(); ++i) {
      sets[i].notes.clear();
      preparation_.finish(sets[i], false);
      all.named_parts.emplace_back(options_.eval_names[i], sets[i].rows.size());
    }
    const Dataset finished = mix(std::move(sets), {}, false);
    all.rows = finished.rows;
    all.notes.insert(all.notes.end(), finished.notes.begin(), finished.notes.end());
  }

  [[nodiscard]] std::vector<Dataset> read(const std::vector<SplitInput>& inputs) const {
    std::vector<Dataset> sets;
    for (SplitInput input : inputs) {
      input.bad_rows = options_.skip_bad_rows ? BadRows::skip : BadRows::fail_and_offer_skip;
      input.scratch = scratch_;
      input.sample_bytes = request_.need == Need::lengths ? sample_bytes : 0;
      if (!input.samples) input.most_rows = options_.max_samples;
      RowStream rows(std::move(input), sets.empty() ? Origins() : sets.back().origins);
      sets.push_back(preparation_.read(rows));
    }
    return sets;
  }

  /// For a set that has num_samples.
  [[nodiscard]] int64_t rows_wanted(const SplitInput& input, const Dataset& set) const {
    const double samples = *input.samples;
    const auto count = static_cast<int64_t>(samples < 1 ? std::max(1.0, samples * set.estimated_rows()) : samples);
    return std::min(count, options_.max_samples.value_or(count));
  }
  [[nodiscard]] RandomKey draw_key() const { return RandomKey(request_.seed).with("num_samples"); }

  void draw(std::vector<Dataset>& sets, const std::vector<SplitInput>& inputs) const {
    for (size_t i = 0; i < sets.size(); ++i) {
      if (inputs[i].samples) draw_rows(sets[i], rows_wanted(inputs[i], sets[i]), draw_key());
    }
  }

  /// Rows are held out before num_samples or the weights repeat any, or one could be on both sides.
  std::vector<Dataset> hold_out_and_draw(std::vector<Dataset>& sets, const std::vector<SplitInput>& inputs) const {
    std::vector<bool> repeats(sets.size());
    for (size_t i = 0; i < sets.size(); ++i) {
      if (!inputs[i].samples) continue;
      repeats[i] = static_cast<double>(rows_wanted(inputs[i], sets[i])) > sets[i].estimated_rows();
      if (!repeats[i]) draw_rows(sets[i], rows_wanted(inputs[i], sets[i]), draw_key());
    }
    std::vector<Dataset> held = hold_out(sets, options_.val_size, RandomKey(request_.seed).with("val_size"));
    for (size_t i = 0; i < sets.size(); ++i) {
      if (repeats[i]) draw_rows(sets[i], rows_wanted(inputs[i], sets[i]) - held[i].rows.size(), draw_key());
      // The notes are on the whole file, and so on the held-out rows too.
      if (request_.need == Need::evaluation) held[i].notes = sets[i].notes;
    }
    return held;
  }

  const SplitOptions& options_;
  const RowPreparation& preparation_;
  const DataRequest& request_;
  Path scratch_;
};

std::vector<Path> all_files(const JobFiles& job_files) {
  std::vector<Path> files;
  for (const auto* split : {&job_files.train, &job_files.eval}) {
    for (const SplitInput& input : *split) files.insert(files.end(), input.files.begin(), input.files.end());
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

/// What the options leave to a folder: which of its files are which set and slice, and how its README has them read.
Json describe_inputs(const std::vector<SplitInput>& inputs) {
  Json outline = Json::array();
  for (const SplitInput& input : inputs) {
    outline.push_back({input.options.encoding, input.options.field});
    for (const SplitPart& part : input.parts) outline.push_back(part.file_count);
  }
  return outline;
}

std::string cache_key(const JobFiles& job_files, const RowPreparation& preparation, const Formatter& formatter,
                      const DataRequest& request) {
  const std::vector<Path> files = all_files(job_files);
  Digest key(Digest::Kind::sha256);
  // Another build may tokenise otherwise.
  key.add(to_line({stamp_of({own_executable}), preparation.settings, formatter.fingerprint(), request.seed,
                   request.need, std::vector<std::string>(files.begin(), files.end()), hash_files(files),
                   describe_inputs(job_files.train), describe_inputs(job_files.eval)}));
  return std::move(key).finish();
}

Splits find_or_prepare(const JobFiles& job_files, const SplitOptions& options, const RowPreparation& preparation,
                       const Formatter& formatter, const DataRequest& request) {
  const std::vector<Path> files = all_files(job_files);
  const bool has_pipe = !std::ranges::all_of(files, [](const Path& file) { return is_regular_file(file); });
  int64_t bytes = 0;
  for (const Path& file : files) bytes += has_pipe ? 0 : static_cast<int64_t>(file_size(file));
  if (bytes < least_cached_bytes || request.need == Need::lengths) {
    const Path scratch = options.dataset_cache_dir.empty() ? Path() : RowCache(options.dataset_cache_dir).folder();
    return SplitLoader(options, preparation, request, scratch).run(job_files);
  }

  const RowCache cache(options.dataset_cache_dir);
  const std::string stamp = stamp_of(files);
  return cache.find_or_prepare(cache_key(job_files, preparation, formatter, request), [&] {
    if (request.note) request.note(fmt::format("Preparing {} of rows.", byte_size(bytes)));
    Splits splits = SplitLoader(options, preparation, request, cache.folder()).run(job_files);
    if (stamp_of(files) == stamp) return splits;
    throw InputError("a data file changed while it was read.", "Start the job again once the file is whole.");
  });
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
  declare_source(table, dataset_config, dataset_revision, files, dataset_columns, ignore_fields);
  table.option("dataset_train_split", dataset_train_split, "The split to train on, or a slice such as train[:90%].");
  table.option("dataset_test_split", dataset_test_split, "The split or slice to evaluate on.");
  table
      .option("dataset_weights", dataset_weights,
              "Each set's share of the training rows. Without them, every row is taken once.")
      .at_least(0);
  table.option("dataset_oversampling", dataset_oversampling,
               "Reach those shares by repeating rows, and not by leaving some out.");
  table.option("eval_dataset_name", eval_dataset_name, "A data set to evaluate on, in place of that split.")
      .alias("eval_dataset");
  table.option("eval_datasets", eval_datasets, "In its place, a list like that of datasets.").verbatim();
  table.option("eval_names", eval_names, "A name for each of those, to report them apart, as in eval_NAME_loss.")
      .verbatim();
  table.option("max_samples", max_samples, "Read only this many rows from the start of each set.").at_least(1);
  table.option("val_size", val_size, "Training rows to hold out for evaluation: a share below 1, or a count.")
      .at_least(0);
  table.option("skip_bad_rows", skip_bad_rows, "Leave out rows that cannot be used, and list them, rather than stop.");
  table.option("dataset_cache_dir", dataset_cache_dir,
               "Where prepared rows are kept; by default, burnish/rows in the user's cache.");
  table
      .option("streaming", streaming,
              "Refuse a set that would be downloaded whole. Local files are always read in little memory.")
      .alias("dataset_streaming");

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

Splits load_splits(const SplitOptions& options, const RowPreparation& preparation, const Formatter& formatter,
                   const DataRequest& request) {
  check_options(options);
  const JobFiles job_files = find_job_files(options, preparation.columns, request);
  if (request.given)
    return SplitLoader({.skip_bad_rows = options.skip_bad_rows}, preparation, request, {}).run(job_files);
  Splits splits = find_or_prepare(job_files, options, preparation, formatter, request);
  // Only now, so that a bad row reads the same whichever rank meets it first.
  for (const FileReport& report : job_files.reports) report.show(request);
  return splits;
}

void PlainSource::declare(OptionTable& table, std::string help) {
  table.option("dataset_name", source.name, std::move(help));
  table
      .option("dataset_train_split", source.split,
              "The split to take from a folder or from the hub, or a slice such as train[:100].")
      .alias("split");
  declare_source(table, source.config, source.revision, source.options, columns, source.columns.ignored);
}

SplitInput PlainSource::input(const DataRequest& request) const {
  Source whole = source;
  whole.progress = request.downloads;
  for (const std::string& item : columns) whole.columns.rename(item);
  return find_split_input(whole, request);
}

bool PlainSource::ignores_split() const {
  return source.split != "train" && !source.has_splits() && source.split.find_first_of("[+") == std::string::npos;
}

}  // namespace burnish
