#include "data/sources/job_files.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/strings.h"

namespace burnish {
namespace {

constexpr const char* evaluated_on = "evaluated on";

/// A source, with its files.
struct Found {
  explicit Found(Source wanted, bool takes_unnamed = false)
      : source(std::move(wanted)), selection(source.select(takes_unnamed)) {}

  [[nodiscard]] bool is_whole() const { return selection.parts.size() == 1 && selection.parts[0].slice.is_whole(); }
  /// A file as its folder names it.
  [[nodiscard]] std::string name_of(const Path& file) const {
    return selection.folder.empty() ? file : file.lexically_relative(selection.folder);
  }

  Source source;
  Selection selection;
};

/// One spelling for all paths of a file. On the hub, files with equal content share a blob, which is as good.
Path identity_of(const Path& file) {
  std::error_code error;
  const Path real = std::filesystem::canonical(file, error);
  return error ? file : real;
}

Mixture mixture_of(const SplitOptions& options, Source defaults) {
  Mixture mixture{.weights = options.dataset_weights};
  defaults.config = options.dataset_config;
  defaults.revision = options.dataset_revision;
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

/// A file is the split "train", as it is to `datasets`.
bool is_of_train(const std::string& split) {
  return std::ranges::all_of(parse_slices(split), [](const Slice& slice) { return slice.split == "train"; });
}

Found training_files(const Source& source) {
  if (!source.has_splits() && !is_of_train(source.split)) {
    throw InputError(fmt::format("dataset_train_split is {}, but {} is one file and has no splits.",
                                 in_quotes(source.split), source.name),
                     "Name a folder of split files, or leave that option out.");
  }
  return Found(source);
}

Found evaluation_files(Source source, const std::string& split, Need need) {
  source.split = split;
  std::string problem = fmt::format("{} has no split {}.", source.title(), in_quotes(split));
  try {
    if (source.has_splits() || need == Need::evaluation || is_of_train(split)) return Found(source);
  } catch (const NoSuchSplit& missing) {
    problem += " " + missing.holdings();
  }
  throw InputError(
      "evaluation needs rows, but " + problem,
      "Pass --eval_dataset_name FILE or --val_size 0.05, or name a folder's split in --dataset_test_split.");
}

/// The sets that the options name for evaluation. One that is also trained on must have a split for that.
std::vector<Found> named_evaluation_files(const SplitOptions& options, Source defaults,
                                          const std::vector<Source>& trained) {
  defaults.split = options.dataset_test_split;
  Mixture named;
  for (const std::string& entry : options.eval_datasets) named.add_entry(entry, defaults);
  if (!named.weights.empty()) throw InputError("an entry of eval_datasets has a fraction.", "Remove it.");
  if (named.sources.empty()) named.sources.emplace_back(defaults).name = options.eval_dataset_name;
  std::vector<Found> found;
  for (Source& source : named.sources) {
    const auto twin = std::ranges::find_if(trained, [&](const Source& other) {
      return !source.name.empty() && identity_of(other.name) == identity_of(source.name);
    });
    const bool names_own_part = !source.config.empty() || !source.data_dir.empty() || !source.data_files.empty();
    if (twin != trained.end() && source.revision.empty()) source.revision = twin->revision;
    if (twin != trained.end() && !names_own_part) source.config = twin->config;
    found.emplace_back(source, /*takes_unnamed=*/twin == trained.end() || names_own_part);
  }
  return found;
}

/// A folder or a pattern may take in the file that is evaluated on, and "train_test.csv" is of both splits.
void leave_out_evaluation_files(Found& train, const std::vector<Found>& eval) {
  if (!train.is_whole()) return;
  std::set<Path> held;
  const Found* other_split = nullptr;
  for (const Found& set : eval) {
    if (!set.is_whole()) continue;
    for (const Path& file : set.selection.files) held.insert(identity_of(file));
    if (!set.selection.folder.empty() && set.source.split != train.source.split) other_split = &set;
  }
  std::vector<Path> kept;
  FileNames both;
  for (const Path& file : train.selection.files) {
    if (held.contains(identity_of(file))) {
      both.push_back(train.name_of(file));
    } else {
      kept.push_back(file);
    }
  }
  if (!kept.empty()) {
    train.selection.parts[0].file_count = kept.size();
    train.selection.files = std::move(kept);
    train.selection.left_out.emplace_back(evaluated_on, both);
  } else if (other_split != nullptr && !train.selection.folder.empty()) {
    throw InputError(fmt::format("{}: the splits {} and {} are both {}.", train.source.title(), train.source.split,
                                 other_split->source.split, listed(both)),
                     "Give each split files of its own, or hold rows out with --val_size.");
  }
}

std::string describe_files(const Found& found) {
  const Selection& selection = found.selection;
  FileNames names;
  for (const Path& file : selection.files) names.push_back(found.name_of(file));
  const bool is_lone_file = selection.folder.empty() && names.size() == 1;
  std::string text = is_lone_file ? names[0] : found.source.title();
  if (!selection.commit.empty()) text += " at commit " + selection.commit;
  if (!selection.folder.empty() || !found.is_whole()) text += ", split " + found.source.split;
  return is_lone_file ? text : fmt::format("{}, in {}: {}", text, counted(std::ssize(names), "file"), listed(names));
}

/// A folder's splits have the same warnings, which are given once.
class FileReporter {
 public:
  FileReporter(const std::vector<Found>& train, const std::vector<Found>& eval) {
    for (const auto* sets : {&train, &eval}) {
      for (const Found& set : *sets) read_.insert(set.selection.files.begin(), set.selection.files.end());
    }
  }

  FileReport report_on(const Found& found, std::string_view purpose) {
    const auto& [source, selection] = found;
    FileReport report{fmt::format("{} from {}.", purpose, describe_files(found))};
    const auto warn = [&](const std::string& sentence) {
      const std::string text = fmt::format("{}: {}", source.title(), sentence);
      if (said_.insert(text).second) report.warnings.push_back(text);
    };
    std::ranges::for_each(selection.warnings, warn);
    for (auto [reason, names] : selection.left_out) {
      // A file that is in none of the usual splits can still be asked for by a word of its name.
      if (reason != evaluated_on)
        std::erase_if(names, [&](const std::string& name) { return read_.contains(selection.folder / name); });
      if (!names.empty()) warn(fmt::format("Left out as {}: {}.", reason, listed(names)));
    }
    return report;
  }

 private:
  std::set<Path> read_;
  std::set<std::string> said_;
};

SplitInput input_of(const Found& found) {
  const auto& [source, selection] = found;
  const bool is_one_of_users = selection.files.size() == 1 && selection.commit.empty();
  return {.name = is_one_of_users ? selection.files[0].string() : source.title(),
          .files = selection.files,
          .columns = source.columns,
          .samples = source.samples,
          .parts = selection.parts,
          .options = selection.options};
}

}  // namespace

void FileReport::show(const DataRequest& request) const {
  if (request.tell) request.tell(files_read);
  if (request.warn) std::ranges::for_each(warnings, request.warn);
}

JobFiles find_job_files(const SplitOptions& options, const std::vector<std::string>& columns,
                        const DataRequest& request) {
  Source defaults{.options = options.files,
                  .columns = {.ignored = options.ignore_fields, .named = columns},
                  .is_streamed = options.streaming,
                  .progress = request.downloads};
  for (const std::string& item : options.dataset_columns) defaults.columns.rename(item);
  if (request.given)
    return {.eval = {{.name = "rows", .files = {"rows"}, .columns = defaults.columns, .content = request.given}}};
  const auto [sources, weights] = mixture_of(options, defaults);
  const bool holds_out = options.val_size > 0;
  std::vector<Found> train;
  std::vector<Found> eval;
  if (request.need != Need::evaluation || holds_out) {
    for (const Source& source : sources) train.push_back(training_files(source));
  }
  if (!options.eval_datasets.empty() || !options.eval_dataset_name.empty()) {
    eval = named_evaluation_files(options, defaults, sources);
  } else if (!holds_out && (request.need == Need::both || request.need == Need::evaluation)) {
    for (const Source& source : sources)
      eval.push_back(evaluation_files(source, options.dataset_test_split, request.need));
  }
  for (Found& set : train) leave_out_evaluation_files(set, eval);

  FileReporter reporter(train, eval);
  JobFiles job_files{.weights = weights};
  for (const Found& set : train) {
    job_files.train.push_back(input_of(set));
    job_files.reports.push_back(reporter.report_on(set, holds_out ? "Rows" : "Training rows"));
  }
  for (const Found& set : eval) {
    job_files.eval.push_back(input_of(set));
    job_files.reports.push_back(reporter.report_on(set, "Evaluation rows"));
  }
  return job_files;
}

SplitInput find_split_input(const Source& source, const DataRequest& request) {
  const Found found(source);
  FileReporter({found}, {}).report_on(found, "Rows").show(request);
  return input_of(found);
}

}  // namespace burnish
