find_package(fmt REQUIRED GLOBAL)
find_package(Threads REQUIRED GLOBAL)
burnish_folder(core PUBLIC fmt::fmt Threads::Threads)
target_compile_definitions(burnish_core PRIVATE BURNISH_VERSION="${PROJECT_VERSION}")
