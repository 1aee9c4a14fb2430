#pragma once

#include <nlohmann/json_fwd.hpp>

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tgraph::detail {

/// An object inside a JSON file, read by type. A null counts as absent, and errors name the file and the key.
class config {
 public:
  explicit config(const std::string& path);

  const std::string& source() const { return source_; }

  bool has(std::string_view key) const;
  bool is_null(std::string_view key) const;
  bool is_text(std::string_view key) const;
  std::vector<std::string> keys() const;

  /// Empty if it is absent.
  config section(std::string_view key) const;

  /// Without a fallback, an absent key is an error.
  int count(std::string_view key, std::optional<int> fallback = {}, int least = 1) const;
  double positive(std::string_view key, std::optional<double> fallback = {}) const;
  std::string text(std::string_view key, std::optional<std::string_view> fallback = {}) const;
  bool flag(std::string_view key, bool fallback) const;
  std::vector<float> positives(std::string_view key) const;
  std::vector<int> counts(std::string_view key) const;
  std::vector<std::string> texts(std::string_view key) const;

  /// Refuses a key that is present with any value but `supported`, which is JSON text.
  void allow_only(std::string_view key, std::string_view supported) const;

  /// Throws: the key, its value and the reason.
  [[noreturn]] void refuse(std::string_view key, std::string_view reason) const;

 private:
  const nlohmann::json& at(std::string_view key) const;

  std::string source_;
  std::string prefix_;  ///< The enclosing keys, each with a dot.
  std::shared_ptr<const nlohmann::json> object_;
};

}  // namespace tgraph::detail
