find_package(hwy REQUIRED GLOBAL)
burnish_folder(ops USES core PUBLIC burnish_torch PRIVATE hwy::hwy)
burnish_precompile(burnish_ops)

# Highway compiles each of these once per instruction set. They see no tensors.
file(GLOB simd_sources kernels/cpu/simd_*.cpp)
set_source_files_properties(${simd_sources} PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS -O3)
