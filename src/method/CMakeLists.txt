burnish_folder(method USES engine objective data report)
burnish_precompile(burnish_method)

# The worker that runs users' reward functions is built in, as a string.
set(worker ${PROJECT_SOURCE_DIR}/python/burnish/_worker.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${worker})
file(READ ${worker} worker_script)
file(CONFIGURE OUTPUT generated/worker_script.inc CONTENT "R\"python(@worker_script@)python\"\n" @ONLY)
target_include_directories(burnish_method PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
