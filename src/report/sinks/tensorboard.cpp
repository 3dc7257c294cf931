#include <fstream>

#include <fmt/chrono.h>
#include <fmt/format.h>

#include "core/error.h"
#include "report/sinks/event_file.h"
#include "report/sinks/sink.h"
#include "report/yaml.h"

namespace burnish {
namespace {

/// One file has the whole run. A resume empties it and writes another, so that no reader meets the steps that were
/// lost.
class TensorBoard final : public Sink {
 public:
  explicit TensorBoard(const RunFacts& facts) : facts_(facts) {}

  std::string open() override {
    const Path folder = choose_folder();
    make_folder(folder);
    const std::string ending = ".burnish-" + facts_.id;
    for (const Path& earlier : std::vector<Path>(std::filesystem::directory_iterator(folder), {})) {
      if (!earlier.native().ends_with(ending) || is_empty(earlier)) continue;
      earlier_times_ = event_file::times_of_scalars(read_file(earlier));
      earlier_times_.resize(std::min(earlier_times_.size(), facts_.earlier_lines));
      // Were it removed, a TensorBoard that is watching could wait for it forever.
      resize_file(earlier, 0);
    }
    // A TensorBoard that is watching moves on only to a name that sorts later.
    const double now = seconds_since_1970();
    path_ = folder / fmt::format("events.out.tfevents.{:.6f}{}", now, ending);
    file_.open(path_, std::ios::binary);
    std::string options;
    for (const auto& [name, value] : facts_.options.items())
      options += fmt::format("    {}: {}\n", name, to_yaml(value));
    append(event_file::header(now) + event_file::text(now, "args/text_summary", options));
    return folder;
  }

  void write(std::span<const LogLine> lines) override {
    std::string records;
    for (LogLine line : lines) {
      if (written_ < earlier_times_.size()) line.time = earlier_times_[written_++];
      records += event_file::scalars(line);
    }
    append(records);
  }

  void close(RunEnd /*end*/) override {}

 private:
  [[nodiscard]] Path choose_folder() const {
    std::string named = facts_.setting("TENSORBOARD_LOGGING_DIR", facts_.report.logging_dir);
    if (named.starts_with("~/")) return facts_.setting("HOME") + named.substr(1);
    if (!named.empty()) return named;
    return facts_.folder / "runs" / fmt::format("{:%Y-%m-%d_%H-%M-%S}_{:.6}", fmt::gmtime(facts_.started), facts_.id);
  }

  void append(const std::string& records) {
    if (!(file_ << records << std::flush))
      throw Error(fmt::format("{}: cannot be written.", path_.string()), "Check the free space and the permissions.");
  }

  const RunFacts& facts_;
  Path path_;
  std::ofstream file_;
  std::vector<double> earlier_times_;
  size_t written_ = 0;
};

}  // namespace

std::unique_ptr<Sink> tensorboard_sink(const RunFacts& facts, const std::stop_token& /*stop*/) {
  return std::make_unique<TensorBoard>(facts);
}

}  // namespace burnish
