#include "serve/server_options.h"

#include <cstdlib>

#include <arpa/inet.h>
#include <fmt/format.h>

#include "core/error.h"
#include "core/memory.h"
#include "core/strings.h"

namespace burnish {

void ServerOptions::declare(OptionTable& table) {
  table.section("Server");
  table.option("host", host, "The address to listen on. Any but loopback needs api_key.");
  table.option("port", port, "0 takes any that is free.").at_least(0).at_most(65535);
  table.secret("api_key", api_key, "What clients must send as their bearer token. $BURNISH_API_KEY sets it too.");
  table
      .option("max_model_len", max_model_length,
              "The most tokens of a prompt and its completion. When unset, the model's context, up to 16,384.")
      .at_least(2)
      .at_most(1 << 24);
  table.option("max_requests", max_requests, "The most requests that run or wait at once. Any more are refused.")
      .at_least(1)
      .at_most(4096);
  declare_bytes(table, "max_request_size", max_request_bytes, "The most bytes of a request's body.");
}

void ServerOptions::check() {
  if (const char* key = std::getenv("BURNISH_API_KEY"); key != nullptr && api_key.empty()) api_key = key;
  if (!max_request_bytes) max_request_bytes = ServerOptions().max_request_bytes;
  if (is_loopback(host) || !api_key.empty()) return;
  throw InputError(fmt::format("host is {}, which other machines may reach, but there is no api_key.", in_quotes(host)),
                   "Pass --api_key or set $BURNISH_API_KEY, or leave host out.");
}

bool is_loopback(const std::string& host) {
  in_addr address{};
  const bool is_ipv4 = ::inet_pton(AF_INET, host.c_str(), &address) == 1;
  return is_ipv4 ? ntohl(address.s_addr) >> 24 == 127 : is_among(lower_case(host), {"localhost", "::1"});
}

}  // namespace burnish
