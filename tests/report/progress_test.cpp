#include "report/progress.h"

#include <sstream>

#include <gmock/gmock.h>

namespace burnish {
namespace {

TEST(Progress, IsPlainLinesWhenNotOnATerminal) {
  std::ostringstream stream;
  Console console({stream}, {stream});
  TrainingProgress progress(console, 0, 3);
  progress.advance("loss 2.5000", 3000, 1, false);
  progress.advance("loss 2.0000", 3000, 1, false);
  progress.advance("loss 1.5000", 6000, 1, true);
  EXPECT_EQ(stream.str(),
            "step 1/3  loss 2.5000  3,000 tokens/s  0:00 left\n"
            "step 3/3  loss 1.5000  4,000 tokens/s  0:00 left\n");
}

TEST(Progress, IsOneLineBelowAllMessagesOnATerminal) {
  std::ostringstream stream;
  Console console({stream}, {.stream = stream, .is_terminal = true, .columns = 30});
  TrainingProgress progress(console, 1, 4);
  progress.advance("loss 2.5000", 3000, 1, true);
  stream.str("");
  console.note("hello");
  EXPECT_EQ(stream.str(), "\r\x1b[Khello\n██████████░░░░░░░░░░ step 2/4");
}

TEST(Console, UsersTextCannotSteerTheTerminal) {
  std::ostringstream stream;
  Console console({stream}, {stream});
  console.error("bad \x1b[2J row \xff\nFix it.");
  EXPECT_EQ(stream.str(), "error: bad \\x1b[2J row \\xff\n       Fix it.\n");
}

TEST(ClockTime, GrowsAnHoursField) {
  EXPECT_EQ(clock_time(6.7), "0:07");
  EXPECT_EQ(clock_time(11'100), "3:05:00");
}

}  // namespace
}  // namespace burnish
