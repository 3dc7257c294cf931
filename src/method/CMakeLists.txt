burnish_folder(method USES engine objective data report)
burnish_precompile(burnish_method)

# The workers that run users' reward functions, Math-Verify and the wandb client are built in, as strings.
foreach(name worker math_verify wandb)
  set(file ${PROJECT_SOURCE_DIR}/python/burnish/_${name}.py)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} script)
  file(CONFIGURE OUTPUT generated/${name}_script.inc CONTENT "R\"python(@script@)python\"\n" @ONLY)
endforeach()
target_include_directories(burnish_method PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
