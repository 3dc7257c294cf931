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
std::string verdict(const std::vector<Ending>& endings, bool out_of_patience = false) {
  return judge(endings, 3, out_of_patience).value_or(Ending{.message = "undecided"}).message;
}

TEST(Judge, TheFirstCauseBeatsItsEffects) {
  EXPECT_EQ(verdict({{stranded, 1, 0, "lost"}}), "undecided");
  EXPECT_EQ(verdict({{stranded, 1, 0, "lost"}}, true), "lost");
  EXPECT_EQ(verdict({{stranded, 1, 0, "lost"}, {vanished, 1, 2, "died"}}), "died");
  EXPECT_EQ(verdict({{stranded, 1, 0, "lost"}, {failed, 1, 2, "full"}, {vanished, 1, 1, "died"}}), "rank 2: full");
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
void expect_no_start(const std::vector<Seat>& present, std::chrono::seconds timeout, const std::string& words) {
  at_each(present, [&](const Seat& seat) {
    Membership membership(seat, timeout, [](const Ending&) {});
    EXPECT_THAT([&] { membership.connect(); }, ThrowsMessage<PeerLost>(HasSubstr(words)));
  });
}

TEST(Membership, RanksThatNeverJoinAreNamed) {
  const std::vector<Seat> all = seats(4);
  expect_no_start({all[0], all[2]}, 2s, "ranks 1, 3 did not join within 2 s");
}

TEST(Membership, RanksMustAgreeOnWhoTheyAre) {
  std::vector<Seat> all = seats(2);
  all[1].size = 3;
  expect_no_start(all, 60s, "rank 1 expects 3 ranks, but rank 0 expects 2");
  all = seats(3);
  all[2].rank = 1;
  expect_no_start(all, 60s, "two processes are rank 1");
}

TEST(Membership, AWaitThatTimesOutNamesThePeerByItsRankInTheWorld) {
  at_each(seats(3), [](const Seat& seat) {
    Membership membership(seat, 3s, [](const Ending&) {});
    const Group even = membership.connect().split(seat.rank % 2);
    if (seat.rank == 0) {
      EXPECT_THAT([&] { even.receive(at::zeros({1}), 1).wait(); },
                  ThrowsMessage<PeerLost>(HasSubstr("rank 0 waited 3 s for rank 2")));
    }
    membership.leave({});
  });
}

}  // namespace
}  // namespace burnish::testing
