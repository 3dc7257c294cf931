#pragma once

#include <ostream>
#include <string>
#include <string_view>

namespace burnish {

struct Screen {
  std::ostream& stream;
  bool is_terminal = false;
  bool has_colour = false;
  int columns = 80;
  /// The file that the stream writes to, which a child process can share; -1 when it has none.
  int descriptor = -1;

  /// Standard output or standard error, as the environment describes it.
  static Screen of(std::ostream& stream, int descriptor);
};

/// Results go to standard output. Everything that is said about the work goes to standard error.
class Console {
 public:
  Console(Screen results, Screen messages) : results_(results), messages_(messages) {}

  [[nodiscard]] const Screen& results() const { return results_; }
  [[nodiscard]] const Screen& messages() const { return messages_; }

  /// From now on it shows nothing. For every rank but the one that speaks for the job.
  void mute() { muted_ = true; }

  /// Writes a line of results as it is. Throws Error when that fails.
  void result(std::string_view line);

  /// The same for the start of a line, which is shown at once.
  void partial_result(std::string_view text);

  /// These show control characters in users' text as escapes.
  void note(std::string_view text);
  void warn(std::string_view text);
  void error(std::string_view text);

  /// On a terminal, replaces the line of progress at the bottom; an empty text removes it. Otherwise does nothing.
  void status(std::string text);

 private:
  void labelled(std::string_view label, std::string_view colour, std::string_view text);
  void above_status(std::ostream& stream, std::string_view line);

  Screen results_;
  Screen messages_;
  std::string status_;
  bool muted_ = false;
};

}  // namespace burnish
