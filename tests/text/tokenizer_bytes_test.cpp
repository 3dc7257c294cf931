#include <gtest/gtest.h>

#include "text/tokenizer/unicode.h"

namespace burnish::tokenizer {
namespace {

TEST(ByteAlphabet, SpellsEveryByteReversibly) {
  for (int byte = 0; byte < 256; ++byte) EXPECT_EQ(byte_of_letter(letter_of_byte(byte)), byte);
  EXPECT_EQ(letter_of_byte(' '), U'Ġ');
  EXPECT_EQ(letter_of_byte('\n'), U'Ċ');
  EXPECT_EQ(letter_of_byte('a'), U'a');
  EXPECT_EQ(byte_of_letter(U' '), std::nullopt);
  EXPECT_EQ(byte_of_letter(U'語'), std::nullopt);
}

}  // namespace
}  // namespace burnish::tokenizer
