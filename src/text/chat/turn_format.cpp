#include "text/chat/turn_format.h"

#include <string_view>

#include "text/chat/pieces.h"
#include "text/chat/transcript.h"
#include "text/jinja/unicode.h"

namespace burnish::chat {
namespace {

std::string_view trim(std::string_view text) {
  return jinja::unicode::trim_end(text.substr(jinja::unicode::skip_space(text)));
}

/// The last of the first run of tags after an answer. What comes later separates turns or opens the next one.
std::string_view end_marker_in(std::string_view tail, const Renderer& renderer) {
  std::string_view marker;
  for (const std::string_view piece : split_pieces(tail)) {
    if (piece == renderer.special_token("eos_token")) return piece;
    const bool continues = !leading_tag(piece).empty() && piece != renderer.special_token("bos_token");
    if (!continues && !marker.empty()) break;
    if (continues) marker = piece;
  }
  return marker.empty() ? trim(tail) : marker;
}

/// `lead` is the text before an answer. A space at its end belongs to the answer's first word.
std::string_view unprompted_header(std::string_view lead, const Renderer& renderer) {
  const std::optional<Transcript> asked = render_start(renderer, sample_chat(), 1, true);
  const std::optional<Transcript> unasked = render_start(renderer, sample_chat(), 1, false);
  if (!asked || !unasked || asked->text() != unasked->text() || trim(asked->text()).ends_with(trim(lead))) return {};
  return lead.substr(0, lead.find_last_not_of(' ') + 1);
}

}  // namespace

TurnFormat learn_turn_format(const Renderer& renderer) {
  if (renderer.has_generation_blocks()) return {};
  const std::optional<Transcript> sample = render_start(renderer, sample_chat(), 3, false);
  const std::optional<ByteSpan> pass = sample ? sample->pass_of(1) : std::nullopt;
  const std::optional<ByteSpan> data = pass ? sample->assistant_data(*pass) : std::nullopt;
  if (!data) return {};
  return {std::string(end_marker_in(sample->text({data->end, pass->end}), renderer)),
          std::string(unprompted_header(sample->text({pass->begin, data->begin}), renderer))};
}

Chat sample_chat() {
  Chat chat;
  for (const char* role : {"user", "assistant", "user"}) chat.messages.push_back({{"role", role}, {"content", "Hi"}});
  return chat;
}

}  // namespace burnish::chat
