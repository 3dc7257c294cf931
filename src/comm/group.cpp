#include "comm/group.h"

#include <algorithm>
#include <fstream>
#include <numeric>
#include <random>
#include <utility>

#include <ATen/ATen.h>
#include <fmt/format.h>
#include <unistd.h>

#include "comm/transport.h"
#include "core/error.h"

namespace burnish {
namespace {

/// The same tensor where the transport can reach it, and otherwise a copy that it can.
at::Tensor outgoing(const at::Tensor& x) { return Transport::reaches(x.device()) ? x : x.detach().to(at::kCPU); }

/// Room for the like of `x`, where the transport can reach it.
at::Tensor incoming_like(const at::Tensor& x) {
  return at::empty(x.sizes(), Transport::reaches(x.device()) ? x.options() : x.options().device(at::kCPU));
}

at::Tensor bytes_of(std::string& text) { return at::from_blob(text.data(), {std::ssize(text)}, at::kByte); }

}  // namespace

Pending& Pending::operator=(Pending other) noexcept {
  std::swap(transport_, other.transport_);
  std::swap(steps_, other.steps_);
  return *this;
}

Pending::~Pending() {
  if (!steps_.empty()) transport_->keep(std::move(steps_));
}

void Pending::wait() {
  // Should a step throw, the transfers that are still under way pass to the transport with `rest`.
  Pending rest = std::exchange(*this, {});
  for (const auto& step : rest.steps_) step();
  rest.steps_.clear();
}

Group Group::assumed(int size) {
  Group group;
  group.members_.resize(size);
  std::iota(group.members_.begin(), group.members_.end(), 0);
  return group;
}

const WaitPolicy& Group::wait_policy() const { return transport_->wait_policy(); }

int64_t Group::sent_bytes() const { return transport_ ? transport_->sent_bytes() : 0; }

Pending Group::pending_on(std::function<void()> wait) const {
  Pending pending;
  pending.transport_ = transport_;
  pending.steps_.push_back(std::move(wait));
  return pending;
}

int Group::peer(int rank) const {
  require(rank >= 0 && rank < size() && rank != rank_, "a message goes between two ranks of its group");
  return members_[rank];
}

void Group::post_send(Pending& pending, const at::Tensor& x, int to) const {
  if (x.numel() == 0) return;
  require(x.is_contiguous(), "a tensor to send is contiguous");
  const int receiver = peer(to);
  pending.transport_ = transport_;
  pending.steps_.push_back(transport_->send(outgoing(x), receiver, channel_));
}

void Group::post_send_to_all(Pending& pending, const at::Tensor& x) const {
  if (size() == 1) return;
  const at::Tensor staged = outgoing(x);
  // Each starts with its neighbour, so that no rank is everyone's first.
  for (int offset = 1; offset < size(); ++offset) post_send(pending, staged, (rank_ + offset) % size());
}

void Group::post_receive(Pending& pending, const at::Tensor& into, int from) const {
  if (into.numel() == 0) return;
  require(into.is_contiguous(), "a tensor to receive is contiguous");
  const int sender = peer(from);
  const bool is_direct = Transport::reaches(into.device());
  const at::Tensor landing = is_direct ? into : incoming_like(into);
  pending.transport_ = transport_;
  pending.steps_.push_back(transport_->receive(landing, sender, channel_));
  if (!is_direct) pending.steps_.emplace_back([into, landing] { into.detach().copy_(landing); });
}

Pending Group::send(const at::Tensor& x, int to) const {
  if (is_linked(x) && x.numel() > 0) return pending_on(link_->send(x, to));
  Pending pending;
  post_send(pending, x, to);
  return pending;
}

Pending Group::receive(const at::Tensor& into, int from) const {
  if (is_linked(into) && into.numel() > 0) return pending_on(link_->receive(into, from));
  Pending pending;
  post_receive(pending, into, from);
  return pending;
}

Pending Group::all_gather(const std::vector<at::Tensor>& parts) const {
  require(std::ssize(parts) == size(), "there is a part for each rank");
  if (is_linked(parts[0])) return pending_on(link_->all_gather(parts));
  Pending pending;
  for (int from = 0; from < size(); ++from) {
    if (from != rank_) post_receive(pending, parts[from], from);
  }
  post_send_to_all(pending, parts[rank_]);
  return pending;
}

Pending Group::reduce_scatter(const std::vector<at::Tensor>& parts) const {
  require(std::ssize(parts) == size(), "there is a part for each rank");
  if (is_linked(parts[0])) return pending_on(link_->reduce_scatter(parts));
  Pending pending;
  const at::Tensor& sum = parts[rank_];
  std::vector<at::Tensor> terms;
  for (int from = 0; from < size(); ++from) {
    if (from != rank_ && sum.numel() > 0) post_receive(pending, terms.emplace_back(incoming_like(sum)), from);
  }
  if (!terms.empty()) {
    // They are added where they arrive, so that a full device cannot fail the wait.
    pending.steps_.emplace_back([sum, terms] {
      const at::Tensor total = outgoing(sum.detach());
      for (const at::Tensor& term : terms) total.add_(term);
      if (total.device() != sum.device()) sum.detach().copy_(total);
    });
  }
  for (int offset = 1; offset < size(); ++offset) {
    const int to = (rank_ + offset) % size();
    post_send(pending, parts[to], to);
  }
  return pending;
}

void Group::together(const std::function<void()>& work) const { link_ ? link_->together(work) : work(); }

void Group::all_reduce(const at::Tensor& x) const {
  if (size() == 1) return;
  std::vector<at::Tensor> terms(size());
  for (at::Tensor& term : terms) term = incoming_like(x);
  terms[rank_].copy_(x.detach());
  all_gather(terms).wait();
  for (int from = 1; from < size(); ++from) terms[0].add_(terms[from]);
  x.detach().copy_(terms[0]);
}

void Group::broadcast(const at::Tensor& x, int from) const {
  Pending pending;
  if (from == rank_) {
    post_send_to_all(pending, x);
  } else {
    post_receive(pending, x, from);
  }
  pending.wait();
}

std::vector<std::string> Group::all_gather_text(const std::string& mine) const {
  if (size() == 1) return {mine};
  const at::Tensor lengths = at::full({size()}, std::ssize(mine), at::kLong);
  all_gather(lengths.split(1)).wait();

  // Tensors own the bytes, since a transfer that fails may outlive this call.
  std::vector<std::string> texts(size());
  std::vector<at::Tensor> parts(size());
  texts[rank_] = mine;
  for (int from = 0; from < size(); ++from) {
    texts[from].resize(lengths[from].item<int64_t>());
    parts[from] = bytes_of(texts[from]).clone();
  }
  all_gather(parts).wait();
  for (int from = 0; from < size(); ++from) bytes_of(texts[from]).copy_(parts[from]);
  return texts;
}

int64_t Group::least(int64_t mine) const {
  for (const std::string& text : all_gather_text(std::to_string(mine)))
    mine = std::min<int64_t>(mine, std::stoll(text));
  return mine;
}

bool Group::all_agree(bool mine) const { return std::ranges::count(all_gather_text(mine ? "yes" : ""), "") == 0; }

bool Group::round_trip(at::Device device, int64_t count) const {
  bool is_right = true;
  // Parts of equal size may take another path than unequal ones.
  for (const int64_t total : {count / size() * size(), int64_t{size()} + 1}) {
    const at::Tensor pattern = at::arange(total, at::kLong).remainder(251).to(device, at::kFloat);
    const at::Tensor x = pattern + rank_;
    const std::vector<at::Tensor> parts = x.tensor_split(size());
    reduce_scatter(parts).wait();
    all_gather(parts).wait();
    is_right = x.equal(pattern * size() + size() * (size() - 1) / 2) && is_right;
  }
  return all_agree(is_right);
}

bool Group::adopt(std::shared_ptr<DeviceLink> link, at::Device device) {
  link_ = std::move(link);
  linked_device_ = device;
  if (!round_trip(device, 1 << 16)) link_.reset();
  return link_ != nullptr;
}

bool Group::adopt_one_way(std::shared_ptr<DeviceLink> link, at::Device device, int step) {
  link_ = std::move(link);
  linked_device_ = device;
  const auto is_rank = [&](int other) { return other >= 0 && other < size(); };
  // Each rank adds 1 and passes it on.
  const at::Tensor x = at::zeros({1 << 16}, device);
  if (is_rank(rank_ - step)) receive(x, rank_ - step).wait();
  x.add_(1);
  if (is_rank(rank_ + step)) send(x, rank_ + step).wait();
  if (!all_agree(x.eq(step > 0 ? rank_ + 1 : size() - rank_).all().item<bool>())) link_.reset();
  return link_ != nullptr;
}

bool is_shared(const std::filesystem::path& folder, const Group& ranks) {
  if (ranks.size() == 1) return true;
  // A new name each time, since network file systems remember which names were missing.
  std::string name;
  if (ranks.rank() == 0) {
    std::random_device entropy;
    name = fmt::format(".shared-{:x}{:x}", entropy(), entropy());
    std::ofstream(folder / name).close();
  }
  const std::filesystem::path marker = folder / ranks.all_gather_text(name)[0];
  const bool all_see_it = ranks.all_agree(::access(marker.c_str(), W_OK) == 0);
  if (ranks.rank() == 0) ::unlink(marker.c_str());
  return all_see_it;
}

}  // namespace burnish
