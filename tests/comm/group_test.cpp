#include "comm/group.h"

#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include "comm/ranks.h"

namespace burnish::testing {
namespace {

/// What rank `from` holds of rank `owner`'s part. The parts differ in size, rank 1's is empty, and rank 2's is larger
/// than a socket's buffer. The values span magnitudes, so that the order of a sum shows in its bits.
at::Tensor part(int from, int owner) {
  constexpr std::array<int64_t, 4> lengths = {7, 0, 3'000'001, 1};
  return (at::arange(lengths.at(owner), at::kFloat) + owner + 1).sin() * std::pow(-9.7, from);
}

/// Goes through a group without a link, and may lose what it gathers.
struct CountingLink final : DeviceLink {
  CountingLink(Group unlinked, bool is_broken) : group(std::move(unlinked)), loses(is_broken) {}

  std::function<void()> all_gather(const std::vector<at::Tensor>& parts) override {
    ++calls;
    group.all_gather(parts).wait();
    return [this, parts] {
      // The ranks' verdicts come this way too, which on a GPU they would not.
      if (loses && parts[0].is_floating_point()) parts[0].zero_();
    };
  }
  std::function<void()> reduce_scatter(const std::vector<at::Tensor>& parts) override {
    group.reduce_scatter(parts).wait();
    return [] {};
  }
  std::function<void()> send(const at::Tensor& x, int to) override {
    group.send(x, to).wait();
    return [] {};
  }
  std::function<void()> receive(const at::Tensor& into, int from) override {
    group.receive(into, from).wait();
    return [this, into] { loses ? into.zero_() : into; };
  }
  void together(const std::function<void()>& work) override { work(); }

  Group group;
  bool loses;
  int calls = 0;
};

TEST(Link, OfOneWayIsTakenOnlyIfEveryMessageArrives) {
  for (const bool breaks : {false, true}) {
    on_ranks(3, [&](const World& world) {
      Group group = world.all();
      const auto link = std::make_shared<CountingLink>(group, breaks && group.rank() == 1);
      EXPECT_EQ(group.adopt_one_way(link, at::kCPU, 1), !breaks);
    });
  }
}

TEST(Link, IsTakenOnlyIfItWorksOnEveryRank) {
  for (const bool breaks : {false, true}) {
    on_ranks(3, [&](const World& world) {
      Group group = world.all();
      const auto link = std::make_shared<CountingLink>(group, breaks && group.rank() == 2);
      EXPECT_EQ(group.adopt(link, at::kCPU), !breaks);
      link->calls = 0;
      EXPECT_TRUE(group.round_trip(at::kCPU, 100));
      EXPECT_EQ(link->calls > 0, !breaks);
    });
  }
}

class Collectives : public ::testing::TestWithParam<int> {};

TEST_P(Collectives, AllGatherFillsUnequalParts) {
  on_ranks(GetParam(), [](const World& world) {
    const Group& group = world.all();
    std::vector<at::Tensor> parts(group.size());
    for (int r = 0; r < group.size(); ++r) parts[r] = part(r, r).mul(r == group.rank() ? 1 : 0).to(at::kBFloat16);
    group.all_gather(parts).wait();
    for (int r = 0; r < group.size(); ++r) EXPECT_TRUE(parts[r].equal(part(r, r).to(at::kBFloat16))) << r;
  });
}

TEST_P(Collectives, ReduceScatterAddsInRankOrderAndOnce) {
  on_ranks(GetParam(), [](const World& world) {
    const Group& group = world.all();
    const int me = group.rank();
    std::vector<at::Tensor> parts(group.size());
    for (int r = 0; r < group.size(); ++r) parts[r] = part(me, r);
    Pending pending = group.reduce_scatter(parts);
    pending.wait();
    pending.wait();

    at::Tensor sum = part(me, me);
    for (int r = 0; r < group.size(); ++r) {
      if (r == me) continue;
      sum += part(r, me);
      EXPECT_TRUE(parts[r].equal(part(me, r)));
    }
    EXPECT_TRUE(parts[me].equal(sum));
  });
}

TEST_P(Collectives, AllReduceBroadcastAndTextsAgreeEverywhere) {
  on_ranks(GetParam(), [](const World& world) {
    const Group& group = world.all();
    const auto text_of = [](int rank) {
      return std::string(static_cast<size_t>(rank) * 3, static_cast<char>(rank - 1));
    };
    at::Tensor sum = at::zeros({7});
    std::vector<std::string> texts;
    for (int r = 0; r < group.size(); ++r) {
      sum += part(r, 0);
      texts.push_back(text_of(r));
    }
    const at::Tensor x = part(group.rank(), 0);
    group.all_reduce(x);
    EXPECT_TRUE(x.equal(sum));

    const at::Tensor scalar = at::scalar_tensor(group.rank(), at::kLong);
    group.broadcast(scalar, group.size() - 1);
    EXPECT_EQ(scalar.item<int64_t>(), group.size() - 1);
    EXPECT_EQ(group.all_gather_text(text_of(group.rank())), texts);
    EXPECT_EQ(world.ranks_on_this_machine(), group.size());
  });
}

INSTANTIATE_TEST_SUITE_P(Ranks, Collectives, ::testing::Range(2, 5));

TEST(Group, AloneItNeedsNoConnection) {
  const Group group = World().split(3);
  const at::Tensor x = part(0, 0);
  group.all_gather({x}).wait();
  group.reduce_scatter({x}).wait();
  group.all_reduce(x);
  group.broadcast(x, 0);
  EXPECT_TRUE(x.equal(part(0, 0)));
  EXPECT_THAT(group.all_gather_text("a"), ::testing::ElementsAre("a"));
  EXPECT_THROW(group.send(x, 0).wait(), std::logic_error);
}

TEST(Group, MessagesMatchInOrderWithinEachGroup) {
  on_ranks(3, [](const World& world) {
    const Group even = world.split(world.all().rank() % 2);
    if (world.all().rank() == 1) {
      EXPECT_EQ(even.size(), 1);
    } else if (even.rank() == 0) {
      // Nobody waits for the first, and it must arrive all the same.
      std::ignore = world.all().send(at::full({1}, 1.F), 2);
      Pending second = even.send(at::full({1}, 2.F), 1);
      even.send(at::full({1}, 3.F), 1).wait();
      second.wait();
    } else {
      const at::Tensor x = at::zeros({3, 1});
      Pending second = even.receive(x[1], 0);
      even.receive(x[2], 0).wait();
      world.all().receive(x[0], 0).wait();
      second.wait();
      EXPECT_TRUE(x.flatten().equal(at::tensor({1.F, 2.F, 3.F}))) << x;
    }
  });
}

}  // namespace
}  // namespace burnish::testing
