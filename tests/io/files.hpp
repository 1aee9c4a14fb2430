#pragma once

#include <tgraph/formats/checkpoint.hpp>
#include <tgraph/formats/quantize.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <concepts>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace tgraph::testing {

class temporary_folder {
 public:
  temporary_folder() : path_(std::filesystem::temp_directory_path() / "tgraph-io-XXXXXX") {
    REQUIRE(::mkdtemp(path_.data()) != nullptr);
  }
  temporary_folder(const temporary_folder&) = delete;
  temporary_folder& operator=(const temporary_folder&) = delete;
  ~temporary_folder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }
  std::string path(const std::string& name) const { return path_ + "/" + name; }
  void remove(const std::string& name) const { std::filesystem::remove(path(name)); }

  /// Makes a new file, so that a checkpoint that maps the old one is unharmed.
  std::string write(const std::string& name, std::string_view bytes) const {
    remove(name);
    std::ofstream(path(name), std::ios::binary) << bytes;
    return path(name);
  }

 private:
  std::string path_;
};

inline constexpr std::string_view lfs_pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n";
inline constexpr std::string_view web_page = "\n <!DOCTYPE html>\n<html><body>Sign in</body></html>";

template <class T>
  requires std::is_arithmetic_v<T>
std::string raw(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

inline std::string raw(const std::vector<float>& values) {
  std::string bytes;
  for (const float value : values) bytes += raw(value);
  return bytes;
}

inline std::span<const std::uint8_t> span_of(const std::string& bytes) {
  return {reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()};
}

inline std::string bytes_of(const checkpoint& file, const std::string& name) {
  const auto bytes = file.tensors.at(name).bytes;
  return {bytes.begin(), bytes.end()};
}

inline std::vector<float> floats_of(const checkpoint& file, const std::string& name) {
  const stored_tensor& tensor = file.tensors.at(name);
  REQUIRE(detail::is_float(tensor.format));
  std::vector<float> values(static_cast<std::size_t>(tensor.columns() * tensor.rows()));
  detail::widen_floats(tensor.format, tensor.bytes.data(), values);
  return values;
}

/// The message of the `tgraph::error` that `action` throws.
template <std::invocable Action> std::string error_of(const Action& action) {
  try {
    action();
  } catch (const error& failure) {
    return failure.what();
  }
  return "(no error)";
}

inline auto says(const std::string& words) { return Catch::Matchers::ContainsSubstring(words); }

/// The path in an environment variable. Skips the test if there is nothing there.
inline std::string optional_data(const char* variable) {
  const char* path = std::getenv(variable);
  if (path == nullptr || !std::filesystem::exists(path)) SKIP(variable << " does not name a folder");
  return path == nullptr ? "" : path;
}

}  // namespace tgraph::testing
