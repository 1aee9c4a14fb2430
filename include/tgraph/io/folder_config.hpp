#pragma once

#include <tgraph/formats/settings.hpp>

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tgraph {

/// The config.json of a folder's text model, for an architecture that translates it itself. A key with dots reaches
/// into objects, and "rope." means the one that has rope's settings. A null counts as absent. Errors name the file and
/// the key, and without a fallback an absent key is one.
class folder_config {
 public:
  virtual bool has(std::string_view key) const = 0;
  virtual std::vector<std::string> keys_in(std::string_view key) const = 0;
  virtual int count(std::string_view key, std::optional<int> fallback = {}, int least = 1) const = 0;
  virtual double positive(std::string_view key, std::optional<double> fallback = {}) const = 0;
  virtual bool flag(std::string_view key, bool fallback) const = 0;
  virtual std::string text(std::string_view key, std::optional<std::string_view> fallback = {}) const = 0;
  virtual std::vector<std::string> texts(std::string_view key) const = 0;

  virtual std::vector<int> counts(std::string_view key) const = 0;  ///< From 0 up. One alone is a list too.

  /// Refuses a key that is present with any value but `supported`, which is JSON text.
  virtual void allow_only(std::string_view key, std::string_view supported) const = 0;
  [[noreturn]] virtual void refuse(std::string_view key, std::string_view reason) const = 0;

  /// What a format without `translate` gets: sizes, windows, rope and its `settings`, by Llama's keys.
  virtual void translate_as_decoder() = 0;

  /// Leaves out the tensors whose names start so, whatever their type.
  virtual void ignore_tensors(std::string start) = 0;

  /// What has been set so far, as a layer sees it.
  settings translated(int layer = 0) const { return settings(*file_, layer); }

  // The keys are GGUF's, without the architecture's prefix.
  void set(std::string_view key, double value) { file_->set(translated().full_key(key), value); }
  void set_list(std::string_view key, std::vector<double> values) {
    file_->metadata[translated().full_key(key)] = {.numbers = std::move(values), .is_array = true};
  }

 protected:
  explicit folder_config(checkpoint& file) : file_(&file) {}
  ~folder_config() = default;

 private:
  checkpoint* file_;
};

}  // namespace tgraph
