#include "text/chat/turn_finder.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <utility>

#include <fmt/format.h>

#include "core/error.h"
#include "text/chat/pieces.h"
#include "text/chat/transcript.h"
#include "text/chat/turn_start.h"
#include "text/jinja/unicode.h"

namespace burnish::chat {
namespace {

using jinja::unicode::skip_space;
using jinja::unicode::trim_end;

RenderedChat with_generation_blocks(jinja::Output output) {
  std::ranges::stable_sort(output.marks, {}, &jinja::Mark::begin);
  RenderedChat rendered{.text = std::move(output.text)};
  std::vector<ByteSpan>& spans = rendered.assistant_spans;
  for (const jinja::Mark& mark : output.marks) {
    if (mark.kind != jinja::Mark::Kind::generation) continue;
    if (spans.empty() || mark.begin >= spans.back().end) spans.push_back({mark.begin, mark.end});
    spans.back().end = std::max(spans.back().end, mark.end);
  }
  return rendered;
}

class TurnFinder {
 public:
  TurnFinder(const Renderer& renderer, const TurnFormat& format, const Chat& chat, jinja::Output output)
      : renderer_(renderer),
        format_(format),
        eos_(renderer.special_token("eos_token")),
        chat_(chat),
        transcript_(std::move(output), chat.messages) {}

  RenderedChat run() && {
    for (size_t message = 0; message < chat_.messages.size(); ++message) {
      if (!is_assistant(chat_.messages[message])) continue;
      // Some templates fold several messages of the assistant into one turn.
      if (!spans_.empty() && transcript_.has_data_of(message, spans_.back())) continue;
      const ByteSpan pass = pass_of(message);
      const size_t begin = start_of(message, pass);
      const ByteSpan span{begin, end_of(message, {begin, pass.end})};
      if (transcript_.other_data(span)) fail(message, "it is mixed with the text of another message");
      spans_.push_back(span);
    }
    return {.text = std::move(transcript_).release(), .assistant_spans = std::move(spans_)};
  }

 private:
  [[noreturn]] void fail(size_t message, std::string_view cause) const {
    throw InputError(
        fmt::format("{}: cannot tell which text the assistant writes for message {}: {}.", renderer_.origin(),
                    message + 1, cause),
        "Put {% generation %} and {% endgeneration %} around that text in a copy of the template and pass it with "
        "--chat_template_path, or turn assistant_only_loss off.");
  }

  [[nodiscard]] std::string_view end_marker() const {
    return format_.end_marker ? *format_.end_marker : std::string_view();
  }
  [[nodiscard]] size_t previous_end() const { return spans_.empty() ? 0 : spans_.back().end; }

  /// The stretch of text that holds this message's turn and no other's.
  [[nodiscard]] ByteSpan pass_of(size_t message) const {
    std::optional<ByteSpan> pass = transcript_.pass_of(message);
    if (!pass) pass = growth_with(message);
    if (!pass) fail(message, "the template leaves it out, or does not write it as a turn of its own");
    if (pass->end < previous_end()) fail(message, "the template changes the order of the messages");
    pass->begin = std::max(pass->begin, previous_end());
    // Some templates write the results of tool calls within the turn. It ends where it would without them.
    const ByteSpan data = transcript_.assistant_data(*pass).value_or(*pass);
    if (const std::optional<size_t> result = transcript_.other_data({data.begin, pass->end})) {
      const std::optional<Transcript> alone = render_start(renderer_, chat_, message + 1, false);
      const std::optional<ByteSpan> same = alone ? alone->pass_of(message) : std::nullopt;
      const std::string_view written = same ? trim_end(alone->text(*same)) : "";
      if (!same || !transcript_.text({pass->begin, *result}).starts_with(written)) {
        fail(message, "it is mixed with the text of another message");
      }
      pass->end = pass->begin + written.size();
    }
    return *pass;
  }

  /// For a template that has no loop pass per message: the text that this one adds to those before it.
  [[nodiscard]] std::optional<ByteSpan> growth_with(size_t message) const {
    const std::optional<Transcript> before = render_start(renderer_, chat_, message, false);
    const std::optional<Transcript> after = render_start(renderer_, chat_, message + 1, false);
    if (!before || !after || !after->text().starts_with(before->text())) return std::nullopt;
    const ByteSpan growth{before->text().size(), after->text().size()};
    const bool holds = transcript_.text().starts_with(after->text()) && transcript_.has_data_of(message, growth);
    return holds ? std::optional(growth) : std::nullopt;
  }

  /// What follows the last data when the model is asked for this message.
  [[nodiscard]] std::string prompt_for(size_t message) const {
    std::optional<Transcript> asked = message == 0 ? std::nullopt : render_start(renderer_, chat_, message, true);
    if (!asked) {
      Chat sample = sample_chat();
      sample.variables = chat_.variables;
      asked = render_start(renderer_, sample, 1, true);
    }
    if (!asked) fail(message, "the template gives no generation prompt for it");
    return std::string(asked->ending()) + format_.unprompted_header;
  }

  size_t start_of(size_t message, ByteSpan pass) {
    // An empty message may leave no data, which would have stood before the end marker.
    const std::string_view written = transcript_.text(pass);
    const size_t closing = pass.begin + std::min(written.rfind(end_marker()), written.size());
    const size_t data = transcript_.assistant_data(pass).value_or(ByteSpan{closing, closing}).begin;
    const size_t from = transcript_.end_of_data_before(message, data);
    const HeaderSearch search{transcript_.text({0, pass.end}), from, std::max(from, pass.begin), data};

    // The prompt depends on little but the role before, so a long chat takes only a few more renderings.
    const std::string_view role = message == 0 ? "" : role_of(chat_.messages[message - 1]);
    if (const auto known = prompts_.find(role); known != prompts_.end()) {
      if (const std::optional<size_t> start = find_turn_start(search, known->second)) return *start;
    }
    const std::optional<size_t> start = find_turn_start(search, prompts_[role] = prompt_for(message));
    if (!start) fail(message, "its header is not the template's generation prompt");
    return *start;
  }

  [[nodiscard]] size_t end_of(size_t message, ByteSpan turn) const {
    const ByteSpan pass{transcript_.pass_of(message).value_or(turn).begin, turn.end};
    const size_t data_end = std::max(turn.begin, transcript_.assistant_data(pass).value_or(ByteSpan{}).end);
    const std::string_view tail = transcript_.text({data_end, turn.end});
    const std::string_view marker = end_marker();

    size_t marked = std::string_view::npos;
    for (const std::string_view stop : {marker, eos_}) {
      const size_t at = stop.empty() ? std::string_view::npos : tail.find(stop);
      if (at != std::string_view::npos) marked = std::min(marked, at + stop.size());
    }
    if (marked != std::string_view::npos) return data_end + marked;
    if (!is_blank(tail) && format_.end_marker != "") return data_end + trim_end(tail).size();

    // The turn has no end of its own, so the model stops by writing the tag that comes next.
    const std::string_view following = transcript_.own_text_from(turn.end);
    const size_t gap = skip_space(following);
    const bool at_eos = !eos_.empty() && following.substr(gap).starts_with(eos_);
    const std::string_view next = at_eos ? eos_ : leading_tag(following.substr(gap));
    const bool speaks_again =
        message + 1 < chat_.messages.size() ? is_assistant(chat_.messages[message + 1]) : chat_.add_generation_prompt;
    const bool is_stop = at_eos || (!next.empty() && (marker.empty() ? !speaks_again : next == marker));
    return is_stop ? turn.end + gap + next.size() : turn.end;
  }

  const Renderer& renderer_;
  const TurnFormat& format_;
  std::string_view eos_;
  const Chat& chat_;
  Transcript transcript_;
  std::map<std::string_view, std::string> prompts_;
  std::vector<ByteSpan> spans_;
};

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

RenderedChat find_turns(const Renderer& renderer, const TurnFormat& format, const Chat& chat, jinja::Output output) {
  if (renderer.has_generation_blocks()) return with_generation_blocks(std::move(output));
  return TurnFinder(renderer, format, chat, std::move(output)).run();
}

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
