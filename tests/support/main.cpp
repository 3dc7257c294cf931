#include <cstdio>
#include <cstdlib>

#include <gmock/gmock.h>

int main(int argc, char** argv) {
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
