#include "plan/advice.h"

#include <algorithm>
#include <bit>
#include <deque>
#include <set>

#include <fmt/format.h>

namespace burnish {
namespace {

/// A job as it might be instead.
struct Variant {
  JobProfile profile;
  Cluster cluster;
};

struct Change {
  /// Changes of one option come from the mildest on.
  std::string option;
  std::string value;
  std::function<void(Variant&)> apply;
  bool changes_result = false;
  std::string remark;
};

using Changes = std::vector<const Change*>;

void add_layouts(const JobProfile& profile, std::vector<Change>& all) {
  const auto free_up = [&](bool is_pinned, const char* option, std::function<void(JobProfile&)> apply,
                           const char* value = "auto") {
    if (is_pinned) all.push_back({option, value, [apply = std::move(apply)](Variant& job) { apply(job.profile); }});
  };
  const PlacementOptions& placement = profile.placement;
  const EngineOptions& engine = profile.engine;
  const bool on_cpu = profile.runtime.device().is_cpu();
  free_up(engine.micro_batch_tokens.has_value(), "micro_batch_tokens",
          [](JobProfile& job) { job.engine.micro_batch_tokens.reset(); });
  free_up(engine.recompute == EngineOptions::Recompute::never, "gradient_checkpointing",
          [](JobProfile& job) { job.engine.recompute = EngineOptions::Recompute::when_needed; });
  free_up(
      engine.recomputed_layers.has_value(), "gradient_checkpointing_layers",
      [](JobProfile& job) { job.engine.recomputed_layers.reset(); }, "None");
  free_up(placement.zero_stage.has_value(), "zero_stage", [](JobProfile& job) { job.placement.zero_stage.reset(); });
  free_up(placement.context_parallel_size == 1, "context_parallel_size",
          [](JobProfile& job) { job.placement.context_parallel_size.reset(); });
  free_up(placement.expert_parallel_size.has_value(), "expert_parallel_size",
          [](JobProfile& job) { job.placement.expert_parallel_size.reset(); });
  free_up(!on_cpu && placement.offload_optimizer, "offload_optimizer",
          [](JobProfile& job) { job.placement.offload_optimizer.reset(); });
  free_up(!on_cpu && placement.offload_params, "offload_params",
          [](JobProfile& job) { job.placement.offload_params.reset(); });
  free_up(!on_cpu && profile.models[0].model_spec->tuning.trains && engine.offload_activations == false,
          "activation_offloading", [](JobProfile& job) { job.engine.offload_activations.reset(); });
  const auto could_go = [](const PlannedModel& role) { return role.can_run_first && !role.runs_first; };
  free_up(
      std::ranges::any_of(profile.models, could_go), "precompute_ref_log_probs",
      [](JobProfile& job) {
        for (PlannedModel& role : job.models) role.runs_first = role.can_run_first;
      },
      "true");
}

/// Ranks on a CPU would only divide the same memory.
void add_ranks(const JobProfile& profile, const Cluster& cluster, std::vector<Change>& all) {
  if (profile.runtime.device().is_cpu()) return;
  for (const int factor : {2, 4, 8}) {
    const int count = factor * cluster.ranks.all.size();
    const auto apply = [count, factor, &cluster, &profile](Variant& job) {
      job.cluster.ranks = Ranks::assumed(count, cluster.ranks.stages.size());
      if (profile.placement.host_memory || !profile.runtime.device().is_cuda())
        job.cluster.budget.host = cluster.budget.host / factor;
    };
    all.push_back({"num_processes", std::to_string(count), apply, false,
                   fmt::format("with the batch size or the accumulation divided by {}", factor)});
  }
}

/// A size that the options name is a part of the global batch.
void add_contexts(const JobProfile& profile, const Cluster& cluster, std::vector<Change>& all) {
  const int64_t named = profile.placement.context_parallel_size.value_or(1);
  const int peers = cluster.ranks.peers.size();
  for (const int size : divisors_of(peers, peers)) {
    if (named == 1 || size == named || size % named != 0) continue;
    all.push_back({"context_parallel_size", std::to_string(size),
                   [size](Variant& job) { job.profile.placement.context_parallel_size = size; }, false,
                   fmt::format("with the batch size or the accumulation times {}", size / named)});
  }
}

/// Each example loses its end, but keeps a target if it had one.
void cut_examples(JobProfile& profile, int64_t length) {
  for (PlannedCall& planned : profile.calls) {
    std::vector<Example> examples;
    for (const Example* example : planned.batch.examples) {
      Example& cut = examples.emplace_back(*example);
      cut.side_input.tokens.resize(std::min(cut.side_input.rows(), length));
      if (cut.length() <= length) continue;
      cut.tokens.resize(length);
      cut.is_target.resize(length);
      cut.is_target.back() = example->target_count() > 0 ? 1 : 0;
    }
    planned.batch.examples = profile.keep(std::move(examples));
    if (planned.sampling == nullptr) continue;
    const auto sampling = std::make_shared<Sampling>(*planned.sampling);
    sampling->max_length = length;
    planned.sampling = sampling.get();
    profile.kept.push_back(sampling);
  }
}

void add_lengths(const JobProfile& profile, std::vector<Change>& all) {
  int64_t longest = 0;
  for (const PlannedCall& planned : profile.calls) {
    for (const Example* example : planned.batch.examples)
      longest = std::max({longest, example->length(), example->side_input.rows()});
  }
  constexpr int64_t shortest = 16;
  for (auto length = static_cast<int64_t>(std::bit_ceil<uint64_t>(longest) / 2);
       length >= std::max(shortest, longest / 16); length /= 2) {
    all.push_back(
        {"max_length", std::to_string(length), [length](Variant& job) { cut_examples(job.profile, length); }, true});
  }
}

/// The models as they would be with adapters, which are few enough to be made once.
std::function<void(Variant&)> with_adapters(const JobProfile& profile, TuningOptions tuning) {
  tuning.use_peft = true;
  const auto adapted = std::make_shared<std::deque<ModelSpec>>();
  std::vector<const ModelSpec*> models;
  for (const PlannedModel& role : profile.models) {
    const ModelSpec& model = *role.model_spec;
    tuning.value_head = model.tuning.value_head;
    ModelFiles files = model.files;
    files.needs_weights = false;
    const bool is_full = model.tuning.trains && !model.tuning.lora;
    models.push_back(is_full ? &adapted->emplace_back(std::move(files), &tuning, model.tuning.head) : &model);
  }
  return [adapted, models](Variant& job) {
    for (size_t i = 0; i < models.size(); ++i) job.profile.models[i].model_spec = models[i];
  };
}

void add_precisions(const JobProfile& profile, const TuningOptions* tuning, std::vector<Change>& all) {
  const ModelSpec& policy = *profile.models[0].model_spec;
  const bool trains_all = tuning != nullptr && policy.tuning.trains && !policy.tuning.lora && !policy.tuning.is_frozen;
  if (profile.runtime.dtype() == at::kFloat) {
    all.push_back({"dtype", "bfloat16", [](Variant& job) { job.profile.runtime.named_dtype = at::kBFloat16; }, true});
  }
  if (trains_all && profile.optimizer.algorithm() == Optimizer::Kind::adamw) {
    all.push_back(
        {"optim", "adamw_8bit", [](Variant& job) { job.profile.optimizer.kind = Optimizer::Kind::adamw_8bit; }, true});
  }
  const std::function<void(Variant&)> adapt = trains_all ? with_adapters(profile, *tuning) : [](Variant&) {};
  if (trains_all) all.push_back({"use_peft", "true", adapt, true});
  if (profile.runtime.quantization || policy.config.quantized || policy.tuning.is_frozen) return;
  const auto quantize = [adapt](Variant& job) {
    adapt(job);
    job.profile.runtime.quantization.four_bits = true;
  };
  all.push_back(trains_all ? Change{"use_peft", "true --load_in_4bit true", quantize, true}
                           : Change{"load_in_4bit", "true", quantize, true});
}

class Search {
 public:
  Search(const JobProfile& profile, const Cluster& cluster) : job_{profile, cluster} {}

  [[nodiscard]] bool fits_with(const Changes& changes) const {
    Variant job = job_;
    for (const Change* change : changes) change->apply(job);
    return can_fit(job.profile, job.cluster);
  }

  /// Those that do it alone, the mildest of each option.
  [[nodiscard]] std::vector<Changes> singles(const Changes& all) const {
    std::vector<Changes> found;
    std::set<std::string> settled;
    for (const Change* change : all) {
      if (settled.contains(change->option) || !fits_with({change})) continue;
      settled.insert(change->option);
      found.push_back({change});
    }
    return found;
  }

  /// Some that do it together, of which none can be left out. The most drastic are left out first. Empty when all fail.
  [[nodiscard]] Changes combination(Changes all) const {
    if (all.size() < 2 || !fits_with(all)) return {};
    for (size_t i = all.size(); i-- > 0;) {
      Changes rest = all;
      rest.erase(rest.begin() + static_cast<ptrdiff_t>(i));
      if (!rest.empty() && fits_with(rest)) all = std::move(rest);
    }
    return all;
  }

 private:
  Variant job_;
};

Remedy remedy_of(const Changes& changes) {
  Remedy remedy;
  for (const Change* change : changes) {
    remedy.options += fmt::format("{}--{} {}", remedy.options.empty() ? "" : " ", change->option, change->value);
    remedy.changes_result = remedy.changes_result || change->changes_result;
    remedy.remark += (remedy.remark.empty() || change->remark.empty() ? "" : " and ") + change->remark;
  }
  return remedy;
}

}  // namespace

std::vector<Remedy> advise(const JobProfile& profile, const Cluster& cluster, const TuningOptions* tuning) {
  std::vector<Change> all;
  add_layouts(profile, all);
  add_contexts(profile, cluster, all);
  add_ranks(profile, cluster, all);
  add_precisions(profile, tuning, all);
  if (tuning != nullptr) add_lengths(profile, all);
  const auto those = [&](const std::function<bool(const Change&)>& wanted) {
    Changes chosen;
    for (const Change& change : all) {
      if (wanted(change)) chosen.push_back(&change);
    }
    return chosen;
  };

  const Search search(profile, cluster);
  std::vector<Remedy> remedies;
  const auto add = [&](const Changes& changes, const Changes& together) {
    std::vector<Changes> found = search.singles(changes);
    if (found.empty()) found.push_back(search.combination(together));
    for (const Changes& each : found) {
      const Remedy remedy = remedy_of(each);
      if (!each.empty() && std::ranges::count(remedies, remedy.options, &Remedy::options) == 0)
        remedies.push_back(remedy);
    }
  };
  const Changes harmless = those([](const Change& change) { return !change.changes_result; });
  add(harmless, harmless);
  // Whoever gives up the result should not need more GPUs as well, unless nothing else helps.
  add(those([](const Change& change) { return change.changes_result; }),
      those([](const Change& change) { return change.option != "num_processes"; }));
  if (remedies.empty()) add({}, those([](const Change&) { return true; }));
  return remedies;
}

}  // namespace burnish
