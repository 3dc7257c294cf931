#include "method/sft.h"

#include "objective/likelihood.h"
#include "train/offline.h"

namespace burnish {

void Sft::declare_method(OptionTable& table) {
  table.choice("loss_type", dynamic_, {{"nll", false}, {"chunked_nll", false}, {"dft", true}},
               "The targets' negative log-likelihood, or dynamic fine-tuning.");
  data_.declare(table);
}

std::unique_ptr<Method> Sft::method_for(Job& job) const {
  const Objective objective = dynamic_ ? dynamic_fine_tuning() : negative_log_likelihood();
  return make_method({.identity = {{"method", "sft"}, {"loss_type", dynamic_ ? "dft" : "nll"}},
                      .objective = [objective](const Step&) { return Objective(objective); },
                      .form = objective.form},
                     job);
}

}  // namespace burnish
