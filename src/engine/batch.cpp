#include "engine/batch.h"

#include <algorithm>
#include <functional>

namespace burnish {
namespace {

template <class Number, class Read>
Tensor column_of(Examples examples, const Read& read) {
  Tensor x_S = at::empty({std::ssize(examples)}, c10::CppTypeToScalarType<Number>::value);
  std::ranges::transform(examples, x_S.data_ptr<Number>(), read);
  return x_S;
}

}  // namespace

std::vector<const Example*> pointers_to(const std::vector<Example>& examples) {
  std::vector<const Example*> pointers(examples.size());
  std::ranges::transform(examples, pointers.begin(), [](const Example& example) { return &example; });
  return pointers;
}

Batch Batch::with_chats_grouped() const {
  Batch batch = *this;
  if (std::ranges::none_of(examples, &Example::branches_off)) return batch;
  for (size_t end = 1; end <= examples.size(); ++end) {
    if (end == examples.size() || !examples[end]->branches_off) batch.group_ends.push_back(end);
  }
  return batch;
}

StepCounts Batch::counts() const {
  return {column_of<int64_t>(examples, [&](const Example* example) { return scored_in(*example); })};
}

Tensor Batch::column_S(double Example::* field) const { return column_of<double>(examples, std::mem_fn(field)); }

Tensor Batch::column_S(bool Example::* field) const { return column_of<bool>(examples, std::mem_fn(field)); }

}  // namespace burnish
