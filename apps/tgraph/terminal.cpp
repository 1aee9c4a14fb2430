#include "terminal.hpp"

#include <algorithm>
#include <cstddef>

namespace cli {
namespace {

/// The size of the first character, or 0 if it is a control character or is not UTF-8.
std::size_t printable_size(std::string_view text) {
  const auto byte = [&](std::size_t at) -> unsigned {
    return at < text.size() ? static_cast<unsigned char>(text[at]) : 0;
  };
  const unsigned lead = byte(0);
  if (lead < 0x80) return (lead >= ' ' && lead != 0x7F) || lead == '\n' || lead == '\t' ? 1 : 0;
  if (lead < 0xC2 || lead > 0xF4) return 0;

  // U+0080 to U+009F are control characters too, and a longer form than needed could hide any.
  const unsigned least = lead == 0xC2 || lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  const unsigned most = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  const std::size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  for (std::size_t at = 2; at < size; ++at)
    if (byte(at) < 0x80 || byte(at) > 0xBF) return 0;
  return byte(1) >= least && byte(1) <= most ? size : 0;
}

}  // namespace

std::string printable(std::string_view text) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string shown;
  while (!text.empty()) {
    const std::size_t size = printable_size(text);
    const auto first = static_cast<unsigned char>(text[0]);
    shown += text.substr(0, size);
    if (size == 0 && first != '\r') shown += {'\\', 'x', digits[first / 16], digits[first % 16]};
    text.remove_prefix(std::max<std::size_t>(size, 1));
  }
  return shown;
}

}  // namespace cli
