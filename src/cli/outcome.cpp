#include "cli/outcome.h"

#include <c10/util/Exception.h>

#include "core/os/signals.h"

namespace burnish {

Ending attempt(const std::function<void()>& work) {
  using enum Ending::Kind;
  try {
    work();
    return {};
  } catch (const Interrupted& stop) {
    return {.kind = finished, .status = 128 + stop.signal, .message = stop.what()};
  } catch (const InputError& error) {
    return {.kind = failed, .status = 2, .message = error.what()};
  } catch (const PeerLost& error) {
    return {.kind = peer_lost, .status = 1, .message = error.what()};
  } catch (const c10::Error& error) {
    return {.kind = failed, .status = 1, .message = error.what_without_backtrace()};
  } catch (const std::exception& error) {
    return {.kind = failed, .status = 1, .message = error.what()};
  }
}

int tell(const Ending& ending, Console& console) {
  if (ending.kind != Ending::Kind::finished) {
    console.error(ending.message);
  } else if (!ending.message.empty()) {
    console.warn(ending.message);
  }
  return ending.status;
}

}  // namespace burnish
