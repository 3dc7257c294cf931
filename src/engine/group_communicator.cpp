#include "engine/group_communicator.h"

#include <algorithm>
#include <utility>

#include "core/memory.h"

namespace burnish {
namespace {

constexpr int64_t refusal = -1;

}  // namespace

std::vector<int64_t> GroupCommunicator::exchange_counts(const std::vector<int64_t>& to_each) {
  if (is_open_) start_handshake(to_each);
  if (!is_open_ || !end_handshake()) throw OutOfMemory("another rank ran out of memory.");
  return {answers_.const_data_ptr<int64_t>(), answers_.const_data_ptr<int64_t>() + size()};
}

Communicator::Wait GroupCommunicator::start(const std::vector<Message>& sends, const std::vector<Message>& receives) {
  const auto transfers = std::make_shared<std::vector<Pending>>();
  auto own = sends.begin();
  group_.together([&] {
    for (const auto& [into, from] : receives) {
      if (from != rank()) {
        transfers->push_back(group_.receive(into, from));
        continue;
      }
      own = std::ranges::find(own, sends.end(), rank(), &Message::peer);
      if (const Tensor& x = own++->x; x.numel() > 0) into.copy_(x);
    }
    for (const auto& [x, to] : sends) {
      if (to != rank()) transfers->push_back(group_.send(x, to));
    }
  });
  return [transfers] { std::ranges::for_each(*transfers, &Pending::wait); };
}

void GroupCommunicator::give_up() {
  if (std::exchange(is_open_, false)) start_handshake(std::vector(size(), refusal));
}

bool GroupCommunicator::finish() {
  if (is_open_) start_handshake(std::vector<int64_t>(size()));
  return end_handshake();
}

void GroupCommunicator::start_handshake(const std::vector<int64_t>& to_each) {
  const std::vector<int64_t> one_each(size(), 1);
  answers_ = at::empty({size()}, at::kLong);
  handshake_ = start(by_rank(at::tensor(to_each, at::kLong), one_each), by_rank(answers_, one_each));
}

bool GroupCommunicator::end_handshake() {
  if (handshake_) std::exchange(handshake_, {})();
  is_open_ = is_open_ && std::ranges::count(std::span(answers_.const_data_ptr<int64_t>(), size()), refusal) == 0;
  return is_open_;
}

}  // namespace burnish
