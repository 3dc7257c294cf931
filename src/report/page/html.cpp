#include "report/page/html.h"

#include "core/strings.h"

namespace burnish {

std::string Html::safe(std::string_view text) {
  std::string escaped;
  for (const char letter : printable(text)) {
    if (std::string_view("&<>\"'").find(letter) == std::string_view::npos) {
      escaped += letter;
    } else {
      escaped += fmt::format("&#{};", static_cast<int>(letter));
    }
  }
  return escaped;
}

}  // namespace burnish
