#include "train/checkpoints/checkpoint.h"

#include <algorithm>
#include <regex>

#include <fmt/format.h>

#include "core/error.h"
#include "core/version.h"
#include "report/metrics_log.h"

namespace burnish {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SavedLayout, device, ranks, pipeline_stages, zero_stage, offload_params,
                                   offload_optimizer, micro_batch_tokens, threads, context_parallel_size,
                                   expert_parallel_size)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Best, metric, step, value, failures)

void RunState::write(const Path& checkpoint) const {
  write_json(checkpoint / file_name, {{"format_version", checkpoint_format_version},
                                      {"first_format_version", first_format_version},
                                      {"written_by", fmt::format("burnish {}", version())},
                                      {"step", step},
                                      {"updates", updates},
                                      {"num_tokens", tokens},
                                      {"rows_per_step", rows_per_step},
                                      {"identity", identity},
                                      {"unlogged", to_json(unlogged.sums)},
                                      {"unlogged_counts", to_json(unlogged.counts)},
                                      {"owes_evaluation", owes_evaluation},
                                      {"loss_scale", loss_scale},
                                      {"started", started},
                                      {"layout", layout.value()},
                                      {"best", best},
                                      {"evaluation_rows", evaluation_rows},
                                      {"multiplies_in_bf16", multiplies_in_bf16}});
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
    // A checkpoint may have no word of the mesh.
    Json layout = json.at("layout");
    for (const char* axis : {"context_parallel_size", "expert_parallel_size"}) layout.emplace(axis, 1);
    RunState state{.step = field<int64_t>(json, "step"),
                   .updates = field<int64_t>(json, "updates"),
                   .tokens = field<int64_t>(json, "num_tokens"),
                   .rows_per_step = field<int64_t>(json, "rows_per_step"),
                   .identity = json.at("identity"),
                   .unlogged = {metrics_from(json.at("unlogged")), metrics_from(json.at("unlogged_counts"))},
                   .owes_evaluation = field<bool>(json, "owes_evaluation"),
                   .loss_scale = field<double>(json, "loss_scale"),
                   .started = field<int64_t>(json, "started"),
                   .layout = layout.get<SavedLayout>(),
                   .best = json.at("best"),
                   .evaluation_rows = field<std::string>(json, "evaluation_rows", ""),
                   .first_format_version = field(json, "first_format_version", field<int64_t>(json, "format_version")),
                   .multiplies_in_bf16 = field(json, "multiplies_in_bf16", false)};
    if (state.first_format_version < 2 || state.step < 1 || state.rows_per_step < 1 || !state.identity.is_object()) {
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
