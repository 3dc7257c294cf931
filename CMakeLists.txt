cmake_minimum_required(VERSION 3.25...3.29)
project(burnish VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

option(BURNISH_CUDA "Build for NVIDIA GPUs too" OFF)
option(BURNISH_FUZZ "Link the targets of tests/fuzz with libFuzzer" OFF)

include(CTest)
include(cmake/Folders.cmake)
include(cmake/Torch.cmake)
if(BURNISH_CUDA)
  include(cmake/Cuda.cmake)
endif()

add_subdirectory(src)
add_subdirectory(tools/bench)
if(BUILD_TESTING)
  add_subdirectory(tests)
endif()
