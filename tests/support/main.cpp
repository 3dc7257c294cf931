#include <cstdio>
#include <cstdlib>

#include <gmock/gmock.h>

int main(int argc, char** argv) {
  // Results are held to bounds for fp32, whatever the processor. Tests of bf16 ask for it by name.
  ::setenv("BURNISH_NO_BF16", "1", /*overwrite=*/1);
  testing::InitGoogleMock(&argc, argv);
  const int status = RUN_ALL_TESTS();
#ifndef BURNISH_SANITIZED
  // libtorch would spend longer on unregistering its operators than most tests take.
  std::fflush(nullptr);
  std::_Exit(status);
#else
  return status;
#endif
}
