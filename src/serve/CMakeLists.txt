find_path(HTTPLIB_INCLUDE_DIR httplib.h REQUIRED)
burnish_folder(serve USES train objective)
target_include_directories(burnish_serve SYSTEM PRIVATE ${HTTPLIB_INCLUDE_DIR})
burnish_precompile(burnish_serve)
# It configures that header, which takes long to compile.
set_source_files_properties(http_server.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON SKIP_UNITY_BUILD_INCLUSION ON)
