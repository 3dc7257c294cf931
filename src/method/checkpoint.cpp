#include "method/checkpoint.h"

#include <algorithm>
#include <regex>

#include <fmt/format.h>

#include "core/error.h"
#include "core/version.h"
#include "report/metrics_log.h"

namespace burnish {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SavedLayout, device, ranks, pipeline_stages, zero_stage, offload_params,
                                   offload_optimizer, micro_batch_tokens, threads)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Best, metric, step, value, failures)

void RunState::write(const Path& checkpoint) const {
  write_json(checkpoint / file_name,
             {{"format_version", checkpoint_format_version},
              {"written_by", fmt::format("burnish {}", version())},
              {"step", step},
              {"updates", updates},
              {"num_tokens", tokens},
              {"rows_per_step", rows_per_step},
              {"identity", identity},
              {"unlogged", to_json(unlogged.sums)},
              {"unlogged_steps", static_cast<int64_t>(unlogged.counts.find("loss").value_or(0))},
              {"unlogged_counts", to_json(unlogged.counts)},
              {"owes_evaluation", owes_evaluation},
              {"loss_scale", loss_scale},
              {"started", started.value()},
              {"layout", layout.value()},
              {"best", best}});
}

RunState RunState::read(const Path& checkpoint) {
  const Path path = checkpoint / file_name;
  if (!std::filesystem::exists(path)) {
    throw InputError(
        fmt::format("{}: is not a checkpoint that can be resumed: it has no {}.", checkpoint.string(), file_name),
        "Name a checkpoint-N folder that Burnish saved without save_only_model. To train on from other "
        "weights, name them as --model_name_or_path.");
  }
  const Json json = read_json_object(path);
  const Json found = json.value("format_version", Json());
  if (found.is_number() && found > checkpoint_format_version) {
    throw LaterFormat(fmt::format("{}: it has format version {}, and this release reads up to {}.", path.string(),
                                  to_line(found), checkpoint_format_version),
                      "Resume with a newer Burnish.");
  }
  try {
    RunState state{
        .step = field<int64_t>(json, "step"),
        .tokens = field<int64_t>(json, "num_tokens"),
        .rows_per_step = field<int64_t>(json, "rows_per_step"),
        .identity = json.value("identity", Json()),
        .unlogged = {metrics_from(json.value("unlogged", Json())), metrics_from(json.value("unlogged_counts", Json()))},
        .owes_evaluation = field<bool>(json, "owes_evaluation")};
    state.updates = field<int64_t>(json, "updates", state.step);
    state.loss_scale = field<double>(json, "loss_scale", state.loss_scale);
    state.format_version = field<int64_t>(json, "format_version");
    if (state.format_version >= 2) {
      state.started = field<int64_t>(json, "started");
      state.layout = json.at("layout").get<SavedLayout>();
      state.best = json.at("best");
    }
    const auto unlogged_steps = field<int64_t>(json, "unlogged_steps");
    for (const auto& [name, sum] : state.unlogged.sums) {
      if (!state.unlogged.counts.find(name)) state.unlogged.counts.add(name, static_cast<double>(unlogged_steps));
    }
    if (state.format_version < 1 || state.step < 1 || state.rows_per_step < 1 || unlogged_steps < 0 ||
        !state.identity.is_object()) {
      throw InputError("it is damaged.", "Resume from another checkpoint.");
    }
    return state;
  } catch (const InputError& error) {
    throw error.at(path.string());
  } catch (const Json::exception&) {
    throw InputError(fmt::format("{}: it is damaged.", path.string()), "Resume from another checkpoint.");
  }
}

Path checkpoint_path(const Path& output, int64_t step) { return output / fmt::format("checkpoint-{}", step); }

std::optional<int64_t> checkpoint_step(const Path& path) {
  static const std::regex pattern(R"(checkpoint-(\d{1,18}))");
  const std::string name = path.filename();
  std::smatch match;
  if (!std::regex_match(name, match, pattern) || !std::filesystem::is_directory(path)) return std::nullopt;
  return std::stoll(match[1]);
}

std::vector<Path> list_checkpoints(const Path& output) {
  std::error_code missing;
  std::vector<Path> checkpoints(std::filesystem::directory_iterator(output, missing), {});
  std::erase_if(checkpoints, [](const Path& path) { return !checkpoint_step(path); });
  std::ranges::sort(checkpoints, {}, checkpoint_step);
  return checkpoints;
}

}  // namespace burnish
