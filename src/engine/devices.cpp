#include "engine/devices.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <set>

#include <fmt/format.h>

#include "comm/nccl.h"
#include "core/error.h"
#include "core/os/memory.h"
#include "core/strings.h"
#include "ops/kernels/gpu/device.h"
#include "ops/kernels/gpu/kernels.h"
#include "ops/kernels/sim/device.h"

namespace burnish {
namespace {

/// A launcher may show each rank only its own GPU, so the numbers wrap round.
int gpu_of(const RuntimeOptions& runtime, int local_rank) {
  const std::vector<std::string>& ids = runtime.gpu_ids;
  if (ids.empty() || ids[0] == "all") return local_rank % gpu::count();
  const std::string& id = ids[local_rank % ids.size()];
  int index = -1;
  const char* const end = id.data() + id.size();
  if (std::from_chars(id.data(), end, index).ptr == end && index >= 0 && index < gpu::count()) return index;
  throw InputError(fmt::format("gpu_ids has {}, but this machine has {}.", in_quotes(id), counted(gpu::count(), "GPU")),
                   "Number them from 0, among those that CUDA_VISIBLE_DEVICES shows.");
}

/// `adopt` hands the link to the group. Returns why that could not be done, the same on all its ranks; or else nothing.
std::string link_by_nccl(const Group& group, const std::function<bool(std::shared_ptr<DeviceLink>)>& adopt) {
  std::shared_ptr<DeviceLink> link;
  std::string own_fault;
  try {
    link = connect_nccl(load_nccl(), group, group.wait_policy());
  } catch (const Error& error) {
    own_fault = error.what();
  }
  for (const std::string& fault : group.all_gather_text(own_fault)) {
    if (!fault.empty()) return fault;
  }
  return adopt(link) ? "" : "a test exchange through NCCL gave wrong numbers.";
}

bool uses_nccl(const RuntimeOptions& runtime) { return runtime.device().is_cuda() && runtime.backend != "gloo"; }

std::string link_group(Group& group, at::Device device) {
  return group.size() > 1 ? link_by_nccl(group, [&](auto link) { return group.adopt(std::move(link), device); }) : "";
}

void warn_of_links(const std::set<std::string>& faults, const Warn& warn) {
  for (const std::string& fault : faults) {
    if (!fault.empty()) warn(fault + "\nSo the GPUs exchange their tensors through the host, which is slower.");
  }
}

/// Both directions are linked, or neither.
std::string link_stages(Ranks& ranks, at::Device device) {
  std::array ways = {ranks.stages, ranks.stages};
  for (int step = 1; Group& way : ways) {
    std::string fault = link_by_nccl(way, [&](auto link) { return way.adopt_one_way(std::move(link), device, step); });
    if (!fault.empty()) return fault;
    step = -step;
  }
  ranks.onward = ways[0];
  ranks.back = ways[1];
  return "";
}

KernelShapes shapes_of(const DecoderConfig& config) {
  KernelShapes shapes{.width = config.width, .vocabulary = config.vocabulary};
  for (const LayerConfig& layer : config.layers) {
    if (const auto* usual = std::get_if<AttentionConfig>(&layer.mixer))
      shapes.attention.insert(
          {usual->heads, usual->kv_heads, usual->head_width, usual->soft_cap, !usual->names.sinks.empty()});
    if (const auto* latent = std::get_if<LatentAttentionConfig>(&layer.mixer)) {
      shapes.attention.insert(
          {latent->heads, latent->heads, std::max(latent->own_width + latent->turned_width, latent->value_width)});
      shapes.attention.insert({latent->heads, 1, latent->kv_rank + latent->turned_width});
    }
    if (const auto* delta = std::get_if<DeltaNetConfig>(&layer.mixer)) shapes.delta = delta->shape;
    if (const MixtureConfig* mixture = layer.mixture()) shapes.experts = mixture->experts;
  }
  return shapes;
}

}  // namespace

GpuSupport gpu_support() { return {gpu::is_built(), gpu::count()}; }

DeviceSummary summarise(at::Device device) {
  if (!device.is_cuda()) {
    return {
        fmt::format("{} with {}", c10::DeviceTypeName(device.type(), true), counted(at::get_num_threads(), "thread")),
        available_memory()};
  }
  const gpu::Description here = gpu::describe(device.index());
  return {fmt::format("{} (compute capability {}.{})", here.name, here.capability / 10, here.capability % 10),
          gpu::available_bytes()};
}

std::optional<int64_t> peak_bytes_on(at::Device device) {
  if (device.is_cpu()) return std::nullopt;
  return device.is_cuda() ? gpu::peak_bytes() : sim::peak_bytes();
}

void check_dtype(const RuntimeOptions& runtime) {
  if (runtime.dtype() != at::kBFloat16 || runtime.capability >= 80) return;
  throw InputError("the job asks for bfloat16, which GPUs before compute capability 8.0 cannot compute in.",
                   "Pass --dtype float16, or --dtype float32.");
}

void claim_device(RuntimeOptions& runtime, const World& world) {
  if (!runtime.device().is_cuda()) return;
  if (!gpu::is_built()) {
    throw InputError("device is cuda, but this build of Burnish runs only on the CPU.",
                     "Pass --device cpu, or build it with `./dev build --cuda`.");
  }
  if (gpu::count() == 0) {
    throw InputError("device is cuda, but Burnish finds no GPU that it can use.",
                     "Check nvidia-smi and CUDA_VISIBLE_DEVICES, or pass --device cpu.");
  }
  const int index = gpu_of(runtime, world.local_rank());
  const gpu::Description mine = gpu::describe(index);
  const std::vector<std::string> ids = world.all().all_gather_text(mine.id);
  // Ranks may share a GPU that is named once for each of them.
  const auto places = std::max<int64_t>(std::ranges::count(runtime.gpu_ids, std::to_string(index)), 1);
  if (!world.all().all_agree(std::ranges::count(ids, mine.id) <= places)) {
    throw InputError(fmt::format("each rank needs a GPU of its own, but some of the {} would share one.",
                                 counted(world.all().size(), "rank")),
                     "Lower --num_processes, name more in --gpu_ids, or pass --device cpu.");
  }
  gpu::select(index);
  runtime.gpu = gpu::selected();
  // The oldest GPU decides what dtype auto is.
  runtime.capability = static_cast<int>(world.all().least(mine.capability));
  check_dtype(runtime);
  // With warn_only, attention's backward pass would go on adding in any order.
  if (runtime.deterministic) at::globalContext().setDeterministicAlgorithms(true, /*warn_only=*/false);
  at::globalContext().setDeterministicFillUninitializedMemory(false);
}

std::shared_ptr<const Kernels> unchecked_kernels(const RuntimeOptions& runtime) {
  if (runtime.device().is_cuda() && runtime.arithmetic() == Arithmetic::gpu)
    return gpu::kernels_for(gpu::cuda_backend());
  // The others live as long as the process.
  return {std::shared_ptr<void>(), &runtime.kernels()};
}

std::vector<KernelCheck> vet_kernels(RuntimeOptions& runtime, std::shared_ptr<const Kernels> fast, const Group& ranks,
                                     const Warn& warn, const KernelShapes* shapes) {
  std::vector<KernelCheck> checks = check_kernels(*fast, runtime.device(), runtime.activation_dtype(), shapes,
                                                  runtime.multiplies_in_bf16() ? at::kBFloat16 : at::kFloat);
  std::bitset<kernel_parts> trusted;
  for (size_t i = 0; i < checks.size(); ++i) {
    // Replicas that updated their weights by different kernels would drift apart.
    const std::vector<std::string> faults = ranks.all_gather_text(checks[i].fault);
    const auto fault = std::ranges::find_if_not(faults, &std::string::empty);
    trusted[i] = fault == faults.end();
    if (trusted[i]) continue;
    checks[i].fault = ranks.size() > 1 ? fmt::format("on rank {}, {}", fault - faults.begin(), *fault) : *fault;
    warn(
        fmt::format("the fast kernel for {} failed its self-check: {}\nIts plain twin runs instead, which is slower "
                    "and needs more memory.",
                    checks[i].name, checks[i].fault));
  }
  runtime.vetted = with_twins(std::move(fast), trusted);
  return checks;
}

void start_device(RuntimeOptions& runtime, const World& world, const Warn& warn) {
  claim_device(runtime, world);
  // Ranks that run a block together must plan alike, and so have the same kernels.
  runtime.has_bf16 = world.all().all_agree(runtime.has_bf16);
  const bool needs_check =
      runtime.device().is_cuda() ? runtime.arithmetic() == Arithmetic::gpu : runtime.named_kernels == Arithmetic::gpu;
  if (needs_check) vet_kernels(runtime, unchecked_kernels(runtime), world.all(), warn);
}

void vet_for_model(RuntimeOptions& runtime, const DecoderConfig& config, const Group& ranks, const Warn& warn) {
  if (!runtime.vetted) return;
  const KernelShapes shapes = shapes_of(config);
  vet_kernels(runtime, runtime.vetted, ranks, warn, &shapes);
}

Ranks arrange_ranks(const World& world, int stages, const RuntimeOptions& runtime, const Warn& warn) {
  const int peers = world.all().size() / stages;
  Ranks ranks{world.all(), world.split(world.all().rank() / peers), world.split(world.all().rank() % peers)};
  if (!uses_nccl(runtime) || world.all().size() == 1) return ranks;
  // As our own sockets do, NCCL's stay on loopback unless there are other machines.
  if (world.ranks_on_this_machine() == world.all().size()) ::setenv("NCCL_SOCKET_IFNAME", "lo", /*overwrite=*/0);
  warn_of_links({link_group(ranks.peers, runtime.device()), stages > 1 ? link_stages(ranks, runtime.device()) : ""},
                warn);
  return ranks;
}

void connect_mesh(Ranks& ranks, const World& world, const RuntimeOptions& runtime, const Warn& warn) {
  const auto [context, experts] = ranks.mesh();
  const int rank = world.all().rank();
  std::set<std::string> faults;
  const auto connect = [&](Group& group, int colour) {
    group = world.split(colour);
    if (uses_nccl(runtime)) faults.insert(link_group(group, runtime.device()));
  };
  if (context > 1) connect(ranks.context, rank / context);
  if (experts > 1) {
    connect(ranks.experts, rank / experts);
    connect(ranks.expert_peers, ranks.stages.rank() * experts + rank % experts);
  }
  warn_of_links(faults, warn);
}

}  // namespace burnish
