burnish_folder(cli USES method comm PRIVATE yaml-cpp::yaml-cpp)

add_executable(burnish main.cpp)
target_link_libraries(burnish PRIVATE burnish_cli)
burnish_precompile(burnish_cli)
