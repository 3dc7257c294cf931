add_executable(fma_peak fma_peak.cpp)
target_link_libraries(fma_peak PRIVATE burnish_core hwy::hwy)
target_include_directories(fma_peak PRIVATE .)

add_executable(decode_rates decode_rates.cpp)
target_link_libraries(decode_rates PRIVATE burnish_sampler)
burnish_precompile(decode_rates)
