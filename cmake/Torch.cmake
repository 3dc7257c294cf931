# libtorch, and one precompiled header for every target that includes it. CMAKE_PREFIX_PATH names its prefix, or the
# folder "torch" of a PyTorch wheel.

# libtorch's own CMake files differ between conda's build and a wheel, and those for CUDA want a GPU to ask about.
find_path(TORCH_INCLUDE_DIR ATen/ATen.h REQUIRED)
find_library(TORCH_CPU_LIBRARY torch_cpu REQUIRED)
cmake_path(GET TORCH_CPU_LIBRARY PARENT_PATH torch_libraries)
find_library(C10_LIBRARY c10 PATHS ${torch_libraries} NO_DEFAULT_PATH REQUIRED)
# Without OpenMP, at::parallel_for is silently serial. A wheel brings its own.
if(EXISTS ${torch_libraries}/libgomp.so.1)
  set(OpenMP_gomp_LIBRARY ${torch_libraries}/libgomp.so.1 CACHE FILEPATH "GCC's OpenMP library")
endif()
find_package(OpenMP REQUIRED GLOBAL)
find_package(fmt REQUIRED GLOBAL)
find_package(nlohmann_json REQUIRED GLOBAL)

add_library(burnish_torch INTERFACE)
# A wheel has headers of its own fmt, which must not hide those of the one we link.
target_include_directories(burnish_torch SYSTEM INTERFACE
  $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES> ${TORCH_INCLUDE_DIR} ${TORCH_INCLUDE_DIR}/torch/csrc/api/include)
target_compile_definitions(burnish_torch INTERFACE USE_DISTRIBUTED USE_C10D_GLOO)
target_link_libraries(burnish_torch INTERFACE ${TORCH_CPU_LIBRARY} ${C10_LIBRARY} OpenMP::OpenMP_CXX)
# Since version 18, Clang and GCC name the templates Tensor::const_data_ptr<T> of an older libtorch differently.
file(STRINGS ${TORCH_INCLUDE_DIR}/ATen/core/TensorBase.h constrained REGEX "enable_if_t<!std::is_const_v<T>")
if(constrained)
  target_compile_options(burnish_torch INTERFACE $<$<COMPILE_LANG_AND_ID:CXX,Clang>:-fclang-abi-compat=17>)
endif()

file(CONFIGURE OUTPUT precompiled.cpp CONTENT "")

# burnish_precompiled_header(NAME [header...]) serves the targets of the directory that calls it, and of those below.
function(burnish_precompiled_header name)
  add_library(${name} OBJECT ${PROJECT_BINARY_DIR}/precompiled.cpp)
  target_link_libraries(${name} PRIVATE burnish_settings burnish_torch fmt::fmt nlohmann_json::nlohmann_json)
  target_precompile_headers(${name} PRIVATE
    <filesystem> <ATen/ATen.h> <ATen/Parallel.h> <fmt/format.h> <nlohmann/json.hpp> ${ARGN})
  # It has the paths of its checkout, and ccache would hand it to any other.
  set_target_properties(${name} PROPERTIES CXX_COMPILER_LAUNCHER "")
  set(precompiled_header ${name} PARENT_SCOPE)
endfunction()
burnish_precompiled_header(burnish_precompiled)

function(burnish_precompile)
  foreach(target IN LISTS ARGN)
    target_precompile_headers(${target} REUSE_FROM ${precompiled_header})
  endforeach()
endfunction()
