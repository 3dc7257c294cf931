add_executable(kernel_rates kernel_rates.cpp)
target_link_libraries(kernel_rates PRIVATE burnish_ops)
burnish_precompile(kernel_rates)

# PyTorch's wheel brings the profiling library.
find_path(CUPTI_INCLUDE_DIR cupti.h HINTS ${CUBLAS_INCLUDE_DIR})
if(BURNISH_CUDA AND CUPTI_INCLUDE_DIR)
  find_library(CUPTI_LIBRARY libcupti.so.${cudart_major} cupti HINTS ${CUPTI_INCLUDE_DIR}/../lib REQUIRED)
  add_library(kernel_trace MODULE kernel_trace.cpp)
  target_include_directories(kernel_trace SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} ${CUPTI_INCLUDE_DIR})
  target_link_libraries(kernel_trace PRIVATE burnish_settings ${CUPTI_LIBRARY})
  set_target_properties(kernel_trace PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endif()
