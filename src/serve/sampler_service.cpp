#include "serve/sampler_service.h"

#include "train/agreement.h"

namespace burnish {

SamplerService::SamplerService(std::span<const ServedModel> models, SamplerSettings settings, RandomKey key,
                               RequestQueue& queue)
    : models_(models), key_(key), queue_(queue), ranks_(models[0].policy.placement().ranks), owners_(models.size()) {
  const bool on_cpu = models[0].policy.placement().device.is_cpu();
  settings.is_batch_invariant = on_cpu;
  settings.limits.free_bytes /= std::ssize(models);
  for (const ServedModel& model : models) {
    Sampling sampling = model.sampling;
    // A CPU's memory is also that of all other programs.
    if (on_cpu && !sampling.cache_bytes)
      sampling.cache_bytes = std::min<int64_t>(settings.limits.free_bytes / 2 * std::ssize(models), 1 << 30);
    if (sampling.cache_bytes) *sampling.cache_bytes /= std::ssize(models);
    samplers_.emplace_back(model.policy, *sampling.max_length, sampling.most_running.value_or(on_cpu ? 64 : 256),
                           sampling, settings);
  }
}

Json SamplerService::work_for(const ApiRequest& request, size_t model, const std::string& label) {
  Json prompts = Json::array();
  for (const Example& prompt : request.prompts)
    prompts.push_back(Json::array({prompt.tokens, prompt.side_input.tokens}));
  return {{"model", model},
          {"prompts", std::move(prompts)},
          {"samples", request.samples},
          {"sampling", request.sampling},
          {"seed", request.seed ? Json(*request.seed) : Json(label)}};
}

void SamplerService::start(const Json& work, int64_t version) {
  std::vector<size_t> loads(ranks_.peers.size());
  for (const auto& [id, other] : running_) loads[other.replica] += other.unfinished;
  const auto id = field<int64_t>(work, "id");
  const size_t model = work["model"];
  // A request stays on one replica, where its samples share their prompt.
  Running& own = running_[id] = {model, sampling_of(work["sampling"], models_[model]),
                                 static_cast<int>(std::ranges::min_element(loads) - loads.begin())};
  const Json& seed = work["seed"];
  const RandomKey key = seed.is_string() ? key_.with(version).with(seed.get<std::string>())
                                         : RandomKey(seed.get<int64_t>()).with("sampling");
  for (uint64_t index = 0; const Json& tokens : work["prompts"]) {
    const Example prompt{.tokens = tokens[0], .side_input = {tokens[1]}};
    for (uint64_t sample = 0; sample < work["samples"]; ++sample) {
      const Sampler::Ticket ticket =
          samplers_[model].submit(prompt, own.sampling, key.with(index).with(sample), own.replica);
      owners_[model][ticket] = id;
      if (own.count++ == 0) own.first = ticket;
    }
    ++index;
  }
  own.unfinished = own.count;
}

void SamplerService::cancel(int64_t id) {
  const auto found = running_.find(id);
  if (found == running_.end()) return;
  const Running& own = found->second;
  for (Sampler::Ticket ticket = own.first; ticket < own.first + own.count; ++ticket) {
    if (owners_[own.model].erase(ticket) > 0) samplers_[own.model].cancel(ticket);
  }
  running_.erase(found);
}

void SamplerService::work(int64_t version, int milliseconds) {
  for (const Json& change :
       from_leader(ranks_.all, [&] { return queue_.take_changes(running_.empty() ? milliseconds : 0); }))
    change.is_object() ? start(change, version) : cancel(change.get<int64_t>());
  for (size_t model = 0; model < samplers_.size(); ++model) {
    if (owners_[model].empty()) continue;
    Sampler& sampler = samplers_[model];
    for (const Sampler::Ticket ticket : sampler.step(1)) {
      const int64_t id = owners_[model].at(ticket);
      Running& own = running_.at(id);
      queue_.deliver(id, ticket - own.first, sampler[ticket], version);
      if (!sampler[ticket].is_done()) continue;
      sampler.cancel(ticket);
      owners_[model].erase(ticket);
      if (--own.unfinished == 0) running_.erase(id);
    }
  }
}

void SamplerService::commit_memory() { std::ranges::for_each(samplers_, &Sampler::commit_memory); }

void SamplerService::release_memory() { std::ranges::for_each(samplers_, &Sampler::release_memory); }

}  // namespace burnish
