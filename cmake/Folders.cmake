# Each folder of src/ is one library, and each folder of tests/ one test program.

add_library(burnish_settings INTERFACE)
target_include_directories(burnish_settings INTERFACE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(burnish_settings INTERFACE
  -Wall -Wextra -Wpedantic -Wshadow -Werror
  -Wno-missing-field-initializers
  # ccache can reuse a precompiled header only when it holds no time stamp.
  "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")

# burnish_folder(NAME [USES folder...] [PUBLIC library...] [PRIVATE library...])
function(burnish_folder name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;PUBLIC;PRIVATE")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  list(TRANSFORM arg_USES PREPEND burnish_)
  add_library(burnish_${name} STATIC ${sources})
  target_link_libraries(burnish_${name} PUBLIC burnish_settings ${arg_USES} ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
endfunction()

# burnish_tests(FOLDER [library...]) builds tests/FOLDER/*.cpp against that folder's library.
function(burnish_tests name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_executable(${name}_test ${sources})
  target_link_libraries(${name}_test PRIVATE burnish_${name} test_support GTest::gmock_main ${ARGN})
  gtest_discover_tests(${name}_test TEST_PREFIX ${name}. DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES)
endfunction()
