#include "text/chat/transcript.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "core/error.h"
#include "text/chat/pieces.h"

namespace burnish::chat {

using jinja::Mark;

std::string_view role_of(const Json& message) {
  const auto role = message.find("role");
  return role != message.end() && role->is_string() ? role->get_ref<const std::string&>() : std::string_view();
}

bool is_assistant(const Json& message) { return role_of(message) == "assistant"; }

Transcript::Transcript(jinja::Output output, const Json& messages)
    : text_(std::move(output.text)), passes_(messages.size()) {
  for (const Json& message : messages) by_assistant_.push_back(is_assistant(message));
  for (const Mark& mark : output.marks) {
    if (mark.kind == Mark::Kind::data) data_.push_back(mark);
  }
  std::ranges::sort(data_, {}, [](const Mark& mark) { return std::pair(mark.begin, mark.end); });
  assign_passes(output.marks);
}

/// A message may be the item of several loops, and a loop over indices or over rebuilt messages has no message for
/// its item. The pass that counts is the widest one that holds the message's data, or else the last one that wrote.
void Transcript::assign_passes(std::span<const Mark> marks) {
  std::vector<size_t> widths(passes_.size());
  for (const Mark& mark : marks) {
    if (mark.kind != Mark::Kind::iteration) continue;
    const ByteSpan span{mark.begin, mark.end};
    int32_t owner = mark.message;
    if (owner == jinja::no_message) {
      const std::span<const Mark> data = data_in({span.begin, span.end - 1});
      const auto first = std::ranges::find_if(data, [&](const Mark& piece) { return is_assistants(piece); });
      if (first == data.end() || other_data({span.begin, first->begin})) continue;
      owner = first->message;
    }
    const auto message = static_cast<size_t>(owner);
    const size_t width = has_data_of(message, span) ? span.end - span.begin : 0;
    if (!by_assistant_[message] || width < widths[message] || (width == 0 && is_blank(text(span)))) continue;
    passes_[message] = span;
    widths[message] = width;
  }
}

std::span<const Mark> Transcript::data_in(ByteSpan span) const {
  const auto first = std::ranges::lower_bound(data_, span.begin, {}, &Mark::begin);
  return {first, std::ranges::upper_bound(first, data_.end(), span.end, {}, &Mark::begin)};
}

std::optional<ByteSpan> Transcript::assistant_data(ByteSpan span) const {
  std::optional<ByteSpan> hull;
  for (const Mark& mark : data_in(span)) {
    if (!is_assistants(mark) || mark.end > span.end) continue;
    hull = hull ? ByteSpan{hull->begin, std::max(hull->end, mark.end)} : ByteSpan{mark.begin, mark.end};
  }
  return hull;
}

std::optional<size_t> Transcript::other_data(ByteSpan span) const {
  for (const Mark& mark : data_in(span)) {
    if (!is_assistants(mark) && mark.begin < std::min(mark.end, span.end)) return mark.begin;
  }
  return std::nullopt;
}

bool Transcript::has_data_of(size_t message, ByteSpan span) const {
  return std::ranges::any_of(
      data_in(span), [&](const Mark& mark) { return std::cmp_equal(mark.message, message) && mark.end <= span.end; });
}

size_t Transcript::end_of_data_before(size_t message, size_t limit) const {
  for (const Mark& mark : data_in({0, limit}) | std::views::reverse) {
    if (std::cmp_less(mark.message, message) && mark.end <= limit) return mark.end;
  }
  return 0;
}

std::string_view Transcript::own_text_from(size_t begin) const {
  for (const Mark& mark : data_in({begin, text_.size()})) {
    if (mark.end > mark.begin) return text({begin, mark.begin});
  }
  return text().substr(begin);
}

std::optional<Transcript> render_start(const Renderer& renderer, const Chat& chat, size_t count, bool with_prompt) {
  try {
    return Transcript(renderer.render(chat, {.messages = count, .add_generation_prompt = with_prompt}), chat.messages);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace burnish::chat
