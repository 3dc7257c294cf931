#include "report/console.h"

#include <cstdlib>
#include <utility>

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "core/error.h"
#include "core/strings.h"

namespace burnish {
namespace {

constexpr std::string_view erase_line = "\r\x1b[K";

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace

Screen Screen::of(std::ostream& stream, int descriptor) {
  Screen screen{.stream = stream, .is_terminal = ::isatty(descriptor) == 1 && variable("TERM") != "dumb"};
  screen.descriptor = descriptor;
  screen.has_colour = screen.is_terminal && variable("NO_COLOR").empty();
  if (winsize size{}; ::ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_col > 0) screen.columns = size.ws_col;
  return screen;
}

void Console::result(std::string_view line) {
  above_status(results_.stream, line);
  if (!results_.stream) throw Error("standard output cannot be written.");
}

void Console::partial_result(std::string_view text) {
  if (!muted_) results_.stream << text << std::flush;
}

void Console::note(std::string_view text) { above_status(messages_.stream, printable(text)); }

void Console::warn(std::string_view text) { labelled("warning:", "33", text); }

void Console::error(std::string_view text) {
  status("");
  labelled("error:", "31", text);
}

void Console::labelled(std::string_view label, std::string_view colour, std::string_view text) {
  std::string line =
      messages_.has_colour ? fmt::format("\x1b[1;{}m{}\x1b[0m ", colour, label) : fmt::format("{} ", label);
  for (const char letter : printable(text)) {
    line += letter;
    if (letter == '\n') line.append(label.size() + 1, ' ');
  }
  above_status(messages_.stream, line);
}

void Console::status(std::string text) {
  if (muted_ || !messages_.is_terminal) return;
  // A line that wrapped could not be erased.
  text = printable(text);
  size_t end = 0;
  for (int column = 1; column < messages_.columns && end < text.size(); ++column) {
    end += utf8_length(std::string_view(text).substr(end));
  }
  status_ = text.substr(0, end);
  messages_.stream << erase_line << status_ << std::flush;
}

void Console::above_status(std::ostream& stream, std::string_view line) {
  if (muted_) return;
  if (!status_.empty()) messages_.stream << erase_line << std::flush;
  stream << line << '\n' << std::flush;
  if (!status_.empty()) messages_.stream << status_ << std::flush;
}

}  // namespace burnish
