find_package(GTest REQUIRED)
include(GoogleTest)

add_library(test_support STATIC support/files.cpp)
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC burnish_io GTest::gmock)
target_compile_definitions(test_support PRIVATE BURNISH_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

burnish_tests(core)

burnish_tests(io)

burnish_tests(text)
add_executable(tokenize_probe probes/tokenize.cpp)
target_link_libraries(tokenize_probe PRIVATE burnish_text)
add_executable(render_probe probes/render.cpp)
target_link_libraries(render_probe PRIVATE burnish_text)

burnish_tests(data)
