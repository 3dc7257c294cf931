burnish_folder(cli USES method compat export)

add_executable(burnish main.cpp)
target_link_libraries(burnish PRIVATE burnish_cli)
burnish_precompile(burnish_cli)
