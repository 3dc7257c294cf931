find_package(nlohmann_json REQUIRED GLOBAL)
find_package(Iconv REQUIRED GLOBAL)
find_package(CURL REQUIRED GLOBAL)
find_package(OpenSSL REQUIRED GLOBAL COMPONENTS Crypto)
find_package(ZLIB REQUIRED GLOBAL)
find_package(zstd REQUIRED GLOBAL)
burnish_folder(io USES core PUBLIC nlohmann_json::nlohmann_json
  PRIVATE CURL::libcurl Iconv::Iconv OpenSSL::Crypto ZLIB::ZLIB zstd::libzstd_shared)
