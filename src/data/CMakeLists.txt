find_package(yaml-cpp REQUIRED GLOBAL)
burnish_folder(data USES io text PRIVATE yaml-cpp::yaml-cpp)
