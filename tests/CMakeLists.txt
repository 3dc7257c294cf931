find_package(GTest REQUIRED)
include(GoogleTest)

# A test's own lines take far longer to optimise than to run.
add_compile_options(-O0)
burnish_precompiled_header(test_precompiled <gmock/gmock.h>)
target_link_libraries(test_precompiled PRIVATE GTest::gmock)

add_library(test_main STATIC support/main.cpp)
target_link_libraries(test_main PUBLIC burnish_settings GTest::gmock)
add_library(test_support STATIC support/files.cpp)
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC burnish_io GTest::gmock)
target_compile_definitions(test_support PRIVATE BURNISH_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

burnish_tests(core)

add_library(hub_server STATIC support/hub_server.cpp)
target_link_libraries(hub_server PUBLIC test_support)
burnish_tests(io hub_server)

burnish_tests(text)
add_executable(tokenize_probe probes/tokenize.cpp)
target_link_libraries(tokenize_probe PRIVATE burnish_text)
add_executable(render_probe probes/render.cpp)
target_link_libraries(render_probe PRIVATE burnish_text)

burnish_tests(data hub_server ZLIB::ZLIB zstd::libzstd_shared)
add_executable(rows_probe probes/rows.cpp)
target_link_libraries(rows_probe PRIVATE burnish_data)
add_executable(reply_probe probes/reply.cpp)
target_link_libraries(reply_probe PRIVATE burnish_data)
add_subdirectory(fuzz)

burnish_tests(report)

burnish_tests(ops hwy::hwy QUICK -*cuda*:*SSE2:*AVX2:Teams.*)
burnish_tests(comm QUICK -Membership.*)
burnish_tests(model)
burnish_tests(store QUICK -*cuda*)
burnish_tests(engine burnish_objective burnish_plan QUICK -*cuda*:*sim*)
burnish_tests(sampler burnish_objective QUICK -*SampledFamily*)
burnish_tests(train)
burnish_tests(export)
burnish_tests(cli QUICK Families/Golden.Loss*)
burnish_precompile(ops_test comm_test model_test store_test engine_test sampler_test train_test export_test cli_test)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
file(GLOB python_tests CONFIGURE_DEPENDS python/test_*.py)
foreach(file IN LISTS python_tests)
  cmake_path(GET file STEM name)
  add_test(NAME python.${name} COMMAND Python::Interpreter -B -W error -m unittest ${name}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/python)
  set_tests_properties(python.${name} PROPERTIES
    ENVIRONMENT "PYTHONPATH=${PROJECT_SOURCE_DIR}/python;BURNISH_PROGRAM=$<TARGET_FILE:burnish>;CUDA_VISIBLE_DEVICES=;BURNISH_NO_BF16=1")
endforeach()
# Ranks, signals and kills are tested on the real program.
add_dependencies(cli_test burnish)
set_source_files_properties(cli/support/job.cpp PROPERTIES COMPILE_DEFINITIONS BURNISH_PROGRAM="$<TARGET_FILE:burnish>")
