# libtorch, and one precompiled header for every target that includes it.

block(PROPAGATE TORCH_LIBRARIES)
  # It warns about a profiler library that conda's build links in statically.
  set(CMAKE_MESSAGE_LOG_LEVEL ERROR)
  find_package(Torch REQUIRED GLOBAL)
endblock()
# Without OpenMP, at::parallel_for is silently serial.
find_package(OpenMP REQUIRED GLOBAL)
find_package(fmt REQUIRED GLOBAL)
find_package(nlohmann_json REQUIRED GLOBAL)

add_library(burnish_torch INTERFACE)
target_link_libraries(burnish_torch INTERFACE ${TORCH_LIBRARIES} OpenMP::OpenMP_CXX)

file(CONFIGURE OUTPUT precompiled.cpp CONTENT "")
add_library(burnish_precompiled OBJECT ${PROJECT_BINARY_DIR}/precompiled.cpp)
target_link_libraries(burnish_precompiled PRIVATE burnish_settings burnish_torch fmt::fmt nlohmann_json::nlohmann_json)
target_precompile_headers(burnish_precompiled PRIVATE
  <filesystem> <ATen/ATen.h> <ATen/Parallel.h> <fmt/format.h> <nlohmann/json.hpp>)

function(burnish_precompile)
  foreach(target IN LISTS ARGN)
    target_precompile_headers(${target} REUSE_FROM burnish_precompiled)
  endforeach()
endfunction()
