#include "method/preference/dpo.h"

#include "objective/dpo.h"
#include "train/offline.h"

namespace burnish {

void Dpo::declare_method(OptionTable& table) {
  table.section("Loss");
  loss_.declare(table);
  reference_.declare(table);
  data_.declare(table);
}

void Dpo::check(const Invocation& call, TrainingOptions& /*options*/) {
  call.warn_without_effect(loss_.unread(), "no loss of loss_type reads it");
  if (loss_.needs_reference()) return;
  call.warn_without_effect(
      {"ref_model_name_or_path", "ref_model_revision", "precompute_ref_log_probs", "reference_cache_dir"},
      "loss_type needs no reference");
}

std::unique_ptr<Method> Dpo::method_for(Job& job) const {
  return make_method({.identity = {{"method", "dpo"}, {"loss_type", loss_.loss_types}},
                      .group_size = 2,
                      .reference = loss_.needs_reference()
                                       ? std::make_unique<Reference>(reference_, job, ReferenceInputs{.group_size = 2})
                                       : nullptr,
                      .objective =
                          [this](const Step& step) {
                            return dpo(loss_, step.reference ? (*step.reference)[Score::log_prob] : Tensor());
                          },
                      .form = dpo(loss_, Tensor()).form},
                     job);
}

}  // namespace burnish
