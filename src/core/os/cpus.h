#pragma once

#include <optional>
#include <vector>

namespace burnish {

/// The numbers of the cores in this process's affinity mask.
std::vector<int> allowed_cores();

/// How many cores a container's CPU quota is worth, if there is one.
std::optional<int> core_quota();

/// The lowest number among the hardware threads of the same physical core.
int first_sibling_of(int core);

/// Keeps this thread, and those that it starts, from preempting others when they wake.
void yield_on_waking();

}  // namespace burnish
