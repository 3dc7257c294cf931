// The NCCL link, against a stand-in that holds it to NCCL's rules and can stall or fail.

#include "comm/nccl.h"

#include <atomic>
#include <barrier>
#include <cstring>
#include <future>

#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include "comm/ranks.h"
#include "core/error.h"

namespace burnish::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr int linked_ranks = 3;

struct Collective {
  std::string name;
  size_t bytes;
  int root;
  const char* from;
  char* to;
};

/// What the ranks' stand-ins share.
struct Fabric {
  std::barrier<> meeting{linked_ranks};
  std::array<std::vector<Collective>, linked_ranks> posted;
  bool has_no_id = false;
  std::atomic<bool> stalls = false;
  std::atomic<bool> is_broken = false;
  /// The names of rank 0's collectives.
  std::vector<std::string> names;
  int launches = 0;
  /// Each rank can be sent one message.
  std::array<std::promise<std::string>, linked_ranks> mail;
};

/// A result reaches its tensor only when the stream is joined.
class StandIn final : public Nccl {
 public:
  explicit StandIn(Fabric& fabric) : fabric_(fabric) {}

  std::string unique_id() override {
    if (fabric_.has_no_id) throw Error("NCCL failed: no network.", "");
    return {"an\0id", 5};
  }
  void init_rank(const std::string& id, int size, int rank) override {
    EXPECT_EQ(id, std::string("an\0id", 5));
    EXPECT_EQ(size, linked_ranks);
    rank_ = rank;
  }
  std::string async_error() override { return fabric_.is_broken ? "remote process exited" : ""; }

  void follow() override { pass(Stage::idle, Stage::follows); }
  void group_start() override { pass(Stage::follows, Stage::grouping); }

  void all_gather(const void* own, void* all, size_t bytes) override {
    EXPECT_EQ(own, static_cast<char*>(all) + rank_ * bytes) << "in place";
    post("all_gather", bytes, 0, own, all);
  }
  void broadcast(void* data, size_t bytes, int root) override { post("broadcast", bytes, root, data, data); }
  void reduce_scatter(const float* all, float* own, size_t count) override {
    EXPECT_EQ(own, all + rank_ * count) << "in place";
    post("reduce_scatter", count * sizeof(float), 0, all, own);
  }
  void reduce(float* data, size_t count, int root) override { post("reduce", count * sizeof(float), root, data, data); }

  void send(const void* data, size_t bytes, int peer) override {
    pass(Stage::grouping, Stage::grouping);
    fabric_.mail[peer].set_value({static_cast<const char*>(data), bytes});
  }
  void receive(void* data, size_t bytes, int /*peer*/) override {
    pass(Stage::grouping, Stage::grouping);
    EXPECT_EQ(results_.emplace_back(static_cast<char*>(data), fabric_.mail[rank_].get_future().get()).second.size(),
              bytes);
  }

  void group_end() override {
    pass(Stage::grouping, Stage::launched);
    if (rank_ == 0) ++fabric_.launches;
    if (fabric_.posted[rank_].empty()) return;
    fabric_.meeting.arrive_and_wait();
    for (size_t i = 0; i < fabric_.posted[rank_].size(); ++i) run(i);
    fabric_.meeting.arrive_and_wait();
    fabric_.posted[rank_].clear();
  }

  Mark mark() override {
    pass(Stage::launched, Stage::idle);
    return {[this] { return !fabric_.stalls; },
            [results = std::exchange(results_, {})] {
              for (const auto& [to, bytes] : results) bytes.copy(to, bytes.size());
            }};
  }

 private:
  enum class Stage { idle, follows, grouping, launched };

  void pass(Stage from, Stage to) { EXPECT_EQ(std::exchange(stage_, to), from); }

  void post(const std::string& name, size_t bytes, int root, const void* from, void* to) {
    pass(Stage::grouping, Stage::grouping);
    fabric_.posted[rank_].push_back({name, bytes, root, static_cast<const char*>(from), static_cast<char*>(to)});
    if (rank_ == 0) fabric_.names.push_back(name);
  }

  void run(size_t index) {
    const auto& [name, bytes, root, from, to] = fabric_.posted[rank_][index];
    std::string gathered;
    const at::Tensor sum = at::zeros({static_cast<int64_t>(bytes / sizeof(float))});
    for (const std::vector<Collective>& calls : fabric_.posted) {
      ASSERT_EQ(calls.size(), fabric_.posted[rank_].size());
      const Collective& theirs = calls[index];
      ASSERT_EQ(std::tie(theirs.name, theirs.bytes, theirs.root), std::tie(name, bytes, root));
      std::string part(theirs.from + (name == "reduce_scatter" ? rank_ * bytes : 0), bytes);
      if (name.starts_with("reduce")) sum.add_(at::from_blob(part.data(), sum.sizes()));
      gathered += part;
    }
    if (name == "all_gather") results_.emplace_back(to, gathered);
    if (name == "broadcast") results_.emplace_back(to, gathered.substr(root * bytes, bytes));
    if (name == "reduce_scatter" || (name == "reduce" && std::cmp_equal(root, rank_)))
      results_.emplace_back(to, std::string(static_cast<const char*>(sum.const_data_ptr()), bytes));
  }

  Fabric& fabric_;
  size_t rank_ = 0;
  Stage stage_ = Stage::idle;
  std::vector<std::pair<char*, std::string>> results_;
};

struct NcclLinks : ::testing::Test {
  /// Runs `work` on each rank, and returns what each gave up with, if it did within `timeout`.
  std::vector<std::string> on_links(const std::function<void(DeviceLink&, int)>& work,
                                    std::chrono::seconds timeout = {}) {
    std::vector<std::string> messages(linked_ranks);
    on_ranks(linked_ranks, [&](const World& world) {
      std::promise<std::string> given_up;
      const WaitPolicy brief{std::chrono::seconds(1), [&](const std::string& why) { given_up.set_value(why); }};
      const auto link = connect_nccl(std::make_unique<StandIn>(fabric), world.all(), brief);
      work(*link, world.all().rank());
      if (auto message = given_up.get_future(); message.wait_for(timeout) == std::future_status::ready)
        messages[world.all().rank()] = message.get();
    });
    return messages;
  }

  Fabric fabric;
};

TEST_F(NcclLinks, GatherAndSumEvenAndUnevenParts) {
  const auto work = [](DeviceLink& link, int rank) {
    for (const std::vector<int64_t>& sizes : {std::vector<int64_t>{4, 4, 4}, {5, 0, 7}}) {
      const at::Tensor whole = at::arange(12, at::kFloat);
      const at::Tensor mine = whole * (rank + 1);
      link.reduce_scatter(mine.split(sizes))();
      EXPECT_TRUE(mine.split(sizes)[rank].equal(6 * whole.split(sizes)[rank]));
      link.all_gather(mine.split(sizes))();
      EXPECT_TRUE(mine.equal(6 * whole));
    }
  };
  EXPECT_THAT(on_links(work), ::testing::Each(""));
  EXPECT_THAT(fabric.names, ElementsAre("reduce_scatter", "all_gather", "reduce", "reduce", "broadcast", "broadcast"));
}

TEST_F(NcclLinks, StartSeveralCollectivesAsOne) {
  const auto work = [](DeviceLink& link, int rank) {
    const at::Tensor all = at::full({5, linked_ranks}, rank, at::kFloat);
    std::vector<std::function<void()>> waits;
    link.together([&] {
      for (const at::Tensor& row : all.unbind()) waits.push_back(link.all_gather(row.split(1)));
    });
    for (const auto& wait : waits) wait();
    EXPECT_TRUE(all.equal(at::arange(linked_ranks, at::kFloat).expand_as(all)));
  };
  EXPECT_THAT(on_links(work), ::testing::Each(""));
  EXPECT_EQ(fabric.launches, 1);
}

TEST_F(NcclLinks, PassATensorAlongThePipeline) {
  on_ranks(linked_ranks, [&](const World& world) {
    Group stages = world.all();
    EXPECT_TRUE(stages.adopt_one_way(connect_nccl(std::make_unique<StandIn>(fabric), stages, {}), at::kCPU, -1));
  });
  EXPECT_THROW(fabric.mail[0].set_value(""), std::future_error) << "the first rank was sent a message";
}

TEST_F(NcclLinks, GiveTheJobUpOnAStall) {
  fabric.stalls = true;
  const auto work = [](DeviceLink& link, int /*rank*/) { link.all_gather(at::ones({3}).split(1)); };
  EXPECT_THAT(on_links(work, std::chrono::seconds(20)), ::testing::Each(HasSubstr("raise --ddp_timeout")));
}

TEST_F(NcclLinks, GiveTheJobUpOnAnErrorInTheBackground) {
  const auto work = [&](DeviceLink& link, int /*rank*/) {
    link.all_gather(at::ones({3}).split(1))();
    fabric.is_broken = true;
  };
  EXPECT_THAT(on_links(work, std::chrono::seconds(20)), ::testing::Each(HasSubstr("remote process exited")));
}

TEST_F(NcclLinks, AllLearnThatTheFirstCannotStart) {
  fabric.has_no_id = true;
  on_ranks(linked_ranks, [&](const World& world) {
    EXPECT_THAT([&] { connect_nccl(std::make_unique<StandIn>(fabric), world.all(), {}); },
                ::testing::ThrowsMessage<Error>(HasSubstr("no network")));
  });
}

}  // namespace
}  // namespace burnish::testing
