#include "plan/meshes.h"

#include <algorithm>

#include <fmt/format.h>

#include "core/error.h"
#include "core/strings.h"

namespace burnish {

MeshChoices::MeshChoices(const JobProfile& profile, const Ranks& ranks) {
  const PlacementOptions& options = profile.placement;
  const Mesh named = options.named_mesh(ranks.all.size(), ranks.stages.size());
  int64_t most_experts = 0;
  for (const PlannedModel& role : profile.models) most_experts = std::max(most_experts, role.model_spec->model.experts);
  if (named.experts > std::max<int64_t>(most_experts, 1)) {
    throw InputError(fmt::format("expert_parallel_size is {}, but the model has {}.", named.experts,
                                 most_experts == 0 ? "no experts" : counted(most_experts, "expert") + " in a layer"),
                     most_experts == 0 ? "Leave it out." : "Lower it, or leave it out.");
  }
  for (const PlannedCall& call : profile.calls) {
    if (call.verb == PlannedCall::Verb::sample) continue;
    for (const Example* example : call.batch.examples) longest = std::max(longest, example->total_length());
  }
  // With fewer tokens of a row than this, a rank would gain little memory, and spend its time on exchanges.
  const int64_t least_share = profile.runtime.device().is_cuda() ? 2048 : 128;
  const int peers = ranks.peers.size();
  context = options.context_parallel_size ? std::vector{named.context} : divisors_of(peers, longest / least_share);
  experts = options.expert_parallel_size ? std::vector{named.experts} : divisors_of(peers, most_experts);
}

}  // namespace burnish
