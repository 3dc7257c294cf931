# The CUDA compiler, and the very libraries that libtorch loads: a second cuBLAS could not use the first one's handles.

set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90 CACHE STRING "The GPUs that the kernels are compiled for")
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
enable_language(CUDA)
if(CMAKE_VERSION VERSION_LESS 3.25.2)
  # Debian 12's does not know that nvcc has C++20.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
endif()

find_library(TORCH_CUDA_LIBRARY torch_cuda PATHS ${torch_libraries} NO_DEFAULT_PATH REQUIRED)
find_library(C10_CUDA_LIBRARY c10_cuda PATHS ${torch_libraries} NO_DEFAULT_PATH REQUIRED)
execute_process(COMMAND ldd ${TORCH_CUDA_LIBRARY} OUTPUT_VARIABLE loaded COMMAND_ERROR_IS_FATAL ANY)
foreach(name cudart cublas nccl)
  if(NOT loaded MATCHES "lib${name}\\.so\\.([0-9]+) => (/[^\n]*) \\(0x")
    message(FATAL_ERROR "${TORCH_CUDA_LIBRARY} finds no lib${name}. Install PyTorch with its dependencies.")
  endif()
  set(${name}_major ${CMAKE_MATCH_1})
  file(REAL_PATH ${CMAKE_MATCH_2} ${name}_library)
endforeach()
if(NOT CMAKE_CUDA_COMPILER_VERSION MATCHES "^${cudart_major}\\.")
  message(FATAL_ERROR "nvcc is ${CMAKE_CUDA_COMPILER_VERSION}, but libtorch is built for CUDA ${cudart_major}. "
    "Name a matching one in CUDACXX.")
endif()
cmake_path(GET nccl_library PARENT_PATH nccl_folder)
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${nccl_folder}/../include REQUIRED)
cmake_path(GET cublas_library PARENT_PATH cublas_folder)
find_path(CUBLAS_INCLUDE_DIR cublas_v2.h HINTS ${cublas_folder}/../include ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} REQUIRED)

add_library(burnish_cuda INTERFACE)
target_include_directories(burnish_cuda SYSTEM INTERFACE
  ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} ${CUBLAS_INCLUDE_DIR} ${NCCL_INCLUDE_DIR})
target_link_libraries(burnish_cuda INTERFACE
  ${TORCH_CUDA_LIBRARY} ${C10_CUDA_LIBRARY} ${cudart_library} ${cublas_library} ${nccl_library})
target_compile_options(burnish_settings INTERFACE
  "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;--Werror=all-warnings>")
