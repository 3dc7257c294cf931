add_executable(fma_peak fma_peak.cpp)
target_link_libraries(fma_peak PRIVATE burnish_core hwy::hwy)
target_include_directories(fma_peak PRIVATE .)
