# Each folder of src/ is one library, and each folder of tests/ one test program.

add_library(burnish_settings INTERFACE)
target_include_directories(burnish_settings INTERFACE ${PROJECT_SOURCE_DIR}/src)
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  # ccache can reuse a precompiled header only when it holds no time stamp.
  set(flags -Wall -Wextra -Wpedantic -Wshadow -Werror -Wno-missing-field-initializers "SHELL:-Xclang -fno-pch-timestamp")
  target_compile_options(burnish_settings INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:${flags}>")
endif()

# Compiles the sources of each directory in a few joined units, since most of a file's time goes into its headers.
# So the names in anonymous namespaces must differ within a directory.
function(burnish_join target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${BURNISH_JOIN} UNITY_BUILD_MODE GROUP)
  foreach(source IN LISTS ARGN)
    cmake_path(GET source PARENT_PATH directory)
    string(MAKE_C_IDENTIFIER "in/${directory}" directory)
    list(LENGTH ${directory} earlier)
    list(APPEND ${directory} ${source})
    math(EXPR part "${earlier} / 12")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${directory}_${part})
  endforeach()
endfunction()

# burnish_folder(NAME [USES folder...] [PUBLIC library...] [PRIVATE library...])
function(burnish_folder name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;PUBLIC;PRIVATE")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp *.cu)
  list(FILTER sources EXCLUDE REGEX "^main\\.cpp$")
  # A build has either what is in cuda/, or the absent.cpp that stands in for it.
  if(BURNISH_CUDA)
    list(FILTER sources EXCLUDE REGEX "absent\\.cpp$")
  else()
    list(FILTER sources EXCLUDE REGEX "^cuda/")
  endif()
  list(TRANSFORM arg_USES PREPEND burnish_)
  add_library(burnish_${name} STATIC ${sources})
  target_link_libraries(burnish_${name} PUBLIC burnish_settings ${arg_USES} ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  burnish_join(burnish_${name} ${sources})
  list(FILTER sources INCLUDE REGEX "^cuda/")
  if(sources)
    target_link_libraries(burnish_${name} PRIVATE burnish_cuda)
    set_source_files_properties(${sources} PROPERTIES SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON)
  endif()
endfunction()

# burnish_tests(FOLDER [library...]) builds tests/FOLDER/*.cpp against that folder's library.
function(burnish_tests name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${name}/*.cpp)
  add_executable(${name}_test ${sources})
  burnish_join(${name}_test ${sources})
  target_link_libraries(${name}_test PRIVATE burnish_${name} test_support test_main ${ARGN})
  set(discovery ${name}_test TEST_PREFIX ${name}. DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES)
  # Only the tests that name a GPU see one, since device auto would take it.
  gtest_discover_tests(${discovery} TEST_FILTER -*cuda* PROPERTIES ENVIRONMENT CUDA_VISIBLE_DEVICES=)
  if(BURNISH_CUDA)
    gtest_discover_tests(${discovery} TEST_FILTER *cuda*)
  endif()
endfunction()
