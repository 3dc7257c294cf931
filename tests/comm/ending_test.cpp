#include "comm/ending.h"

#include <ATen/ATen.h>
#include <gmock/gmock.h>

#include "comm/ranks.h"

namespace burnish::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using enum Ending::Kind;

/// The message for a job of three ranks.
std::string verdict(const std::vector<Ending>& endings, bool has_timed_out = false) {
  return job_ending(endings, 3, has_timed_out).value_or(Ending{.message = "undecided"}).message;
}

TEST(Judge, TheFirstCauseBeatsItsEffects) {
  EXPECT_EQ(verdict({{peer_lost, 1, 0, "lost"}}), "undecided");
  EXPECT_EQ(verdict({{peer_lost, 1, 0, "lost"}}, true), "lost");
  EXPECT_EQ(verdict({{peer_lost, 1, 0, "lost"}, {died, 1, 2, "died"}}), "died");
  EXPECT_EQ(verdict({{peer_lost, 1, 0, "lost"}, {failed, 1, 2, "full"}, {died, 1, 1, "died"}}), "rank 2: full");
}

TEST(Judge, AFailureNamesItsRankOnlyWhenItIsThatRanksOwn) {
  EXPECT_EQ(verdict({{failed, 2, 1, "bad row"}}), "undecided");
  EXPECT_EQ(verdict({{failed, 2, 1, "bad row"}}, true), "rank 1: bad row");
  EXPECT_EQ(verdict({{failed, 2, 1, "bad row"}, {failed, 2, 0, "bad row"}}), "bad row");
  EXPECT_EQ(verdict({{failed, 1, 0, "full"}}, true), "rank 0: full");
  EXPECT_EQ(verdict({{failed, 1, 2, "NaN"}, {failed, 1, 0, "NaN"}, {failed, 1, 1, "NaN"}}), "NaN");
}

TEST(Judge, AStopWaitsForAllRanks) {
  EXPECT_EQ(verdict({{finished, 130, 1, "stopped"}, {finished, 130, 2, "stopped"}}, true), "undecided");
  EXPECT_EQ(verdict({{finished, 0, 2, ""}, {finished, 130, 1, "stopped"}, {finished, 130, 0, "saved"}}), "saved");
}

/// What each of these ranks hears when it only tries to connect.
void expect_no_start(const std::vector<Rendezvous>& present, std::chrono::seconds timeout, const std::string& words) {
  at_each(present, [&](const Rendezvous& rendezvous) {
    Membership membership(rendezvous, timeout, [](const Ending&) {});
    EXPECT_THAT([&] { membership.connect(); }, ThrowsMessage<PeerLost>(HasSubstr(words)));
  });
}

TEST(Membership, RanksThatNeverJoinAreNamed) {
  const std::vector<Rendezvous> all = rendezvous_for(4);
  expect_no_start({all[0], all[2]}, 2s, "ranks 1, 3 did not join within 2 s");
}

TEST(Membership, RanksMustAgreeOnWhoTheyAre) {
  std::vector<Rendezvous> all = rendezvous_for(2);
  all[1].size = 3;
  expect_no_start(all, 60s, "rank 1 expects 3 ranks, but rank 0 expects 2");
  all = rendezvous_for(3);
  all[2].rank = 1;
  expect_no_start(all, 60s, "two processes are rank 1");
}

TEST(Membership, AWaitThatTimesOutNamesThePeerByItsRankInTheWorld) {
  at_each(rendezvous_for(3), [](const Rendezvous& rendezvous) {
    Membership membership(rendezvous, 3s, [](const Ending&) {});
    const Group even = membership.connect().split(rendezvous.rank % 2);
    if (rendezvous.rank == 0) {
      EXPECT_THAT([&] { even.receive(at::zeros({1}), 1).wait(); },
                  ThrowsMessage<PeerLost>(HasSubstr("rank 0 waited 3 s for rank 2")));
    }
    membership.leave({});
  });
}

}  // namespace
}  // namespace burnish::testing
