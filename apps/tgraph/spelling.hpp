#pragma once

#include <cstddef>
#include <cstdio>
#include <span>
#include <string>
#include <string_view>

// Numbers, lists and names as the command prints them.
namespace cli {

inline std::string fixed(double value, int decimals) {
  std::string text(std::snprintf(nullptr, 0, "%.*f", decimals, value), ' ');
  std::snprintf(text.data(), text.size() + 1, "%.*f", decimals, value);
  return text;
}

inline std::string counted(std::size_t count, std::string_view noun) {
  return std::to_string(count).append(" ").append(noun).append(count == 1 ? "" : "s");
}

inline std::string mebibytes(std::size_t bytes) { return fixed(static_cast<double>(bytes) / (1 << 20), 1) + " MiB"; }

inline std::string joined(std::span<const std::string> parts, std::string_view separator) {
  std::string text;
  for (std::size_t i = 0; i < parts.size(); ++i) text.append(i == 0 ? "" : separator).append(parts[i]);
  return text;
}

/// A string literal that both JSON and Graphviz read.
inline std::string literal(std::string_view text) {
  std::string result = "\"";
  for (const char character : text) {
    if (character == '"' || character == '\\' || character == '\n') result += '\\';
    if (character == '\n') {
      result += 'n';
    } else {
      result += static_cast<unsigned char>(character) < ' ' ? ' ' : character;
    }
  }
  return result + '"';
}

}  // namespace cli
