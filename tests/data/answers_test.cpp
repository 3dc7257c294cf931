#include "data/answers.h"

#include <gtest/gtest.h>

namespace burnish {
namespace {

TEST(FinalAnswer, IsFoundHoweverItIsMarked) {
  for (const char* completion :
       {"First 3, then 4.\n#### 1,250\nQuestion: 7?", R"(\boxed{7} is wrong; it is $\boxed{1{,}250}$, not 9)",
        "<answer> $1250.00 </answer> 5", "She has 3 + 4, so in all $1,250.", R"(\boxed{\dfrac{2500}{2}})",
        "#### 1250 dollars", "1300-1250"}) {
    EXPECT_TRUE(same_final_answer(completion, "3 + 4 = 7\n#### 1250")) << completion;
  }
  for (const char* completion : {"", "1250, or 3", "-1250", "1,25", "12500", R"(\boxed{2^{1250}})",
                                 R"(\boxed{\sqrt{1250}})", "#### none\n1250"}) {
    EXPECT_FALSE(same_final_answer(completion, "1250")) << completion;
  }
}

TEST(FinalAnswer, MayBeAFractionOrText) {
  EXPECT_TRUE(same_final_answer("about -0.5", R"(-\frac{1}{2})"));
  EXPECT_TRUE(same_final_answer("it is 3/4.", "0.75"));
  EXPECT_TRUE(same_final_answer("0", "0.0"));
  EXPECT_TRUE(same_final_answer(R"(\boxed{\left( x + 1 \right)^2})", R"(so \boxed{(x+1)^2})"));
  EXPECT_TRUE(same_final_answer("Let me think.\n**Paris**.\n", "paris"));
  EXPECT_TRUE(same_final_answer(R"(\boxed{\text{B}})", "B"));
  EXPECT_FALSE(same_final_answer(R"(\boxed{x^2+2x+1})", "(x+1)^2"));
  EXPECT_FALSE(same_final_answer(R"(\boxed{a \leftarrow b})", R"(a \rightarrow b)"));
  EXPECT_FALSE(same_final_answer("", ""));
}

TEST(FinalAnswer, AFormulaIsNotItsLastNumber) {
  for (const char* completion : {R"(\boxed{2\pi})", R"(\boxed{\frac{x}{2}})", R"(\boxed{x = \dfrac{1}{2}})"})
    EXPECT_FALSE(same_final_answer(completion, "2")) << completion;
  EXPECT_TRUE(same_final_answer(R"(\boxed{\frac{4}{2}})", "2"));
}

}  // namespace
}  // namespace burnish
