#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/options.h"

namespace burnish {

struct ServerOptions {
  std::string host = "127.0.0.1";
  int64_t port = 8000;
  std::string api_key;
  std::optional<int64_t> max_model_length;
  int64_t max_requests = 256;
  std::optional<int64_t> max_request_bytes = 4 << 20;

  void declare(OptionTable& table);
  /// Takes the key from the environment if it has none. Throws InputError when anyone on a network could connect.
  void check();
};

/// Whether a name or an address is this machine's alone.
bool is_loopback(const std::string& host);

}  // namespace burnish
