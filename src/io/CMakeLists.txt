find_package(nlohmann_json REQUIRED GLOBAL)
burnish_folder(io USES core PUBLIC nlohmann_json::nlohmann_json)
