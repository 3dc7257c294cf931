#include "engine/pipeline_link.h"

#include <utility>

#include "core/error.h"
#include "ops/transfers.h"

namespace burnish {
namespace {

/// A header holds the number of tensors and then, for each, its type or -1, its number of axes, and their sizes. It
/// always goes from host to host, which know it without waiting for their devices.
constexpr size_t header_size = 64;

}  // namespace

PipelineLink::PipelineLink(Group outgoing, Group incoming, int neighbour, at::Device device)
    : outgoing_(std::move(outgoing)),
      incoming_(std::move(incoming)),
      neighbour_(neighbour),
      home_(outgoing_.carries_on(device)) {}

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
  sending_.push_back(outgoing_.send(at::tensor(header, at::kLong), neighbour_));
  for (const Tensor& x : tensors) {
    if (x.defined()) sending_.push_back(outgoing_.send(x.detach().contiguous(), neighbour_));
  }
}

std::vector<Tensor> PipelineLink::receive(const std::function<void()>& make_room) const {
  const Tensor header = at::empty({header_size}, at::kLong);
  incoming_.receive(header, neighbour_).wait();
  const auto* word = header.const_data_ptr<int64_t>();
  std::vector<Tensor> tensors(*word++);
  for (Tensor& x : tensors) {
    const int64_t type = *word++;
    if (type < 0) continue;
    const at::IntArrayRef shape(word + 1, *word);
    word = shape.end();
    const auto allocate = [&] { x = at::empty(shape, at::TensorOptions(home_).dtype(static_cast<DType>(type))); };
    if (!completes(allocate)) {
      make_room();
      allocate();
    }
    incoming_.receive(x, neighbour_).wait();
  }
  return tensors;
}

void PipelineLink::flush() {
  for (Pending& transfer : std::exchange(sending_, {})) transfer.wait();
}

}  // namespace burnish
