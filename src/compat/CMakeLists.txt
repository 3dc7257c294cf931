find_package(yaml-cpp REQUIRED GLOBAL)
burnish_folder(compat USES data ops PRIVATE yaml-cpp::yaml-cpp)
burnish_precompile(burnish_compat)
