#include "engine/pipeline_link.h"

#include <utility>

#include "core/error.h"

namespace burnish {
namespace {

/// A header holds the number of tensors and then, for each, its type or -1, its number of axes, and their sizes.
constexpr size_t header_size = 64;

}  // namespace

PipelineLink::PipelineLink(Group stages, int neighbour) : stages_(std::move(stages)), neighbour_(neighbour) {}

void PipelineLink::send(const std::vector<Tensor>& tensors) {
  std::vector<int64_t> header = {std::ssize(tensors)};
  for (const Tensor& x : tensors) {
    header.push_back(x.defined() ? static_cast<int64_t>(x.scalar_type()) : -1);
    if (!x.defined()) continue;
    header.push_back(x.dim());
    header.insert(header.end(), x.sizes().begin(), x.sizes().end());
  }
  require(header.size() <= header_size, "few tensors go from block to block");
  header.resize(header_size);

  flush();
  sending_.push_back(stages_.send(at::tensor(header, at::kLong), neighbour_));
  for (const Tensor& x : tensors) {
    if (x.defined()) sending_.push_back(stages_.send(x.detach().contiguous(), neighbour_));
  }
}

std::vector<Tensor> PipelineLink::receive() const {
  const Tensor header = at::empty({header_size}, at::kLong);
  stages_.receive(header, neighbour_).wait();
  const auto* word = header.const_data_ptr<int64_t>();
  std::vector<Tensor> tensors(*word++);
  for (Tensor& x : tensors) {
    const int64_t type = *word++;
    if (type < 0) continue;
    const at::IntArrayRef shape(word + 1, *word);
    word = shape.end();
    x = at::empty(shape, static_cast<DType>(type));
    stages_.receive(x, neighbour_).wait();
  }
  return tensors;
}

void PipelineLink::flush() {
  for (Pending& transfer : std::exchange(sending_, {})) transfer.wait();
}

}  // namespace burnish
