burnish_folder(comm USES core PUBLIC burnish_torch)
burnish_precompile(burnish_comm)

# ProcessGroupGloo.hpp includes Gloo's headers, which libtorch does not ship. These empty ones stand in for them, and
# transport.cpp declares what it needs of their content.
foreach(header algorithm common/error context rendezvous/store transport/device)
  file(CONFIGURE OUTPUT stand_ins/gloo/${header}.h CONTENT "")
endforeach()
target_include_directories(burnish_comm SYSTEM BEFORE PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/stand_ins)
