#include "engine/placement_options.h"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "core/error.h"
#include "core/memory.h"
#include "core/strings.h"

namespace burnish {
namespace {

void declare_switch(OptionTable& table, std::string name, std::optional<bool>& field, std::string help) {
  table.choice(std::move(name), field, {{"auto", std::nullopt}, {"true", true}, {"false", false}}, std::move(help))
      .or_bare();
}

}  // namespace

void PlacementOptions::declare(OptionTable& table, bool trains) {
  table.choice("zero_stage", zero_stage, {{"auto", std::nullopt}, {"0", 0}, {"1", 1}, {"2", 2}, {"3", 3}},
               "What replicas divide among them: from 1 the optimizer's state, from 2 the gradients, at 3 the weights. "
               "auto is the fastest that fits.");
  declare_switch(table, "offload_params", offload_params,
                 "Keep the weights on the host, and copy each block's to the device while it runs.");
  if (trains) {
    declare_switch(table, "offload_optimizer", offload_optimizer,
                   "Keep the gradients and the optimizer's state on the host, and update there.");
  }
  table.option("pipeline_stages", pipeline_stages, "Split the layers among this many ranks; the rest are replicas.")
      .at_least(1)
      .at_most(1 << 20);
  table.option("device_map", device_map, "auto makes a pipeline stage of each rank, but no more stages than layers.")
      .one_of({"auto", "cpu"});
  declare_bytes(table, "device_memory", device_memory, "What a rank may use of its device, such as 40GiB.");
  declare_bytes(table, "host_memory", host_memory, "What the ranks of a machine may use together, such as 200GiB.");
}

int PlacementOptions::stages(int ranks, int64_t layers) const {
  if (!pipeline_stages) {
    int count = device_map == "auto" ? static_cast<int>(std::clamp<int64_t>(layers, 1, ranks)) : 1;
    while (ranks % count != 0) --count;
    return count;
  }
  if (ranks % *pipeline_stages != 0) {
    throw InputError(
        fmt::format("pipeline_stages is {}, but the job has {}.", *pipeline_stages, counted(ranks, "rank")),
        fmt::format("Pass --num_processes {}, or a multiple of that.", *pipeline_stages));
  }
  // The embedding and the head may each have a stage of their own.
  if (*pipeline_stages > layers + 2) {
    throw InputError(fmt::format("pipeline_stages is {}, but the model has only {}, its embedding and its head.",
                                 *pipeline_stages, counted(layers, "layer")),
                     "Use fewer stages, or --device_map auto.");
  }
  return static_cast<int>(*pipeline_stages);
}

}  // namespace burnish
