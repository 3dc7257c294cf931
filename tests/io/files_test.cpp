#include "io/files/files.h"

#include "support/files.h"

namespace burnish {
namespace {

using namespace std::string_view_literals;
using testing::refuses;

int64_t entries_in(const Path& folder) { return std::distance(std::filesystem::directory_iterator(folder), {}); }

TEST(TextFiles, EveryUnicodeEncodingReadsAsUtf8) {
  const testing::TempFolder folder;
  for (const std::string_view bytes : {"\xef\xbb\xbf"
                                       "a\xf0\x9f\x99\x82"sv,
                                       "\xff\xfe"
                                       "a\0\x3d\xd8\x42\xde"sv,
                                       "\xfe\xff\0a\xd8\x3d\xde\x42"sv, "\xff\xfe\0\0a\0\0\0\x42\xf6\x01\0"sv}) {
    EXPECT_EQ(read_text_file(folder.write("text", bytes)), "a🙂");
  }
}

TEST(TextFiles, AnyOtherEncodingIsRefusedWithItsLine) {
  const testing::TempFolder folder;
  EXPECT_THAT([&] { read_text_file(folder.write("rows", "one\ncaf\xe9\n")); }, refuses("rows:2", "0xe9", "UTF-8"));
  EXPECT_THAT([&] { read_text_file(folder.write("rows", "a\0b\0"sv)); }, refuses("rows:1", "UTF-16 without"));
  EXPECT_THAT([&] { read_text_file(folder.write("rows", "\xff\xfe\n\0\x42\xde\n\0"sv)); },
              refuses("rows:2", "UTF-16LE"));
  EXPECT_THAT([&] { read_text_file(folder / "none"); }, refuses("none", "No such file"));
  EXPECT_THAT([&] { read_text_file(folder.path()); }, refuses("directory"));
}

TEST(AtomicFile, LeavesTheOldFileUntilItIsCommitted) {
  const testing::TempFolder folder;
  const Path path = folder.write("file", "old");
  AtomicFile(path).write("abandoned");
  EXPECT_EQ(read_file(path), "old");
  EXPECT_EQ(entries_in(folder.path()), 1);
  write_file(path, "new");
  EXPECT_EQ(read_file(path), "new");
}

TEST(AtomicFolder, ReplacesAFolderWhole) {
  const testing::TempFolder folder;
  folder.write("checkpoint/old", "1");
  {
    AtomicFolder next(folder / "checkpoint");
    write_file(next.staging() / "new", "2");
    EXPECT_TRUE(is_partial(next.staging()));
    EXPECT_FALSE(exists(folder / "checkpoint/new"));
    next.commit();
  }
  EXPECT_EQ(read_file(folder / "checkpoint/new"), "2");
  EXPECT_EQ(entries_in(folder / "checkpoint"), 1);
  EXPECT_EQ(entries_in(folder.path()), 1);
}

}  // namespace
}  // namespace burnish
