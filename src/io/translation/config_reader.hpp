#pragma once

#include <tgraph/io/folder_config.hpp>

#include "translation.hpp"

namespace tgraph::detail {

/// What an architecture's own `translate` is given.
class config_reader final : public folder_config {
 public:
  explicit config_reader(translation& result) : folder_config(result.model), result_(result) {}

  bool has(std::string_view key) const override { return holder_of(key).has(last_part(key)); }
  std::vector<std::string> keys_in(std::string_view key) const override {
    return holder_of(concatenate(key, ".")).keys();
  }

  int count(std::string_view key, std::optional<int> fallback, int least) const override {
    return holder_of(key).count(last_part(key), fallback, least);
  }

  double positive(std::string_view key, std::optional<double> fallback) const override {
    return holder_of(key).positive(last_part(key), fallback);
  }

  bool flag(std::string_view key, bool fallback) const override {
    return holder_of(key).flag(last_part(key), fallback);
  }

  std::string text(std::string_view key, std::optional<std::string_view> fallback) const override {
    return holder_of(key).text(last_part(key), fallback);
  }

  std::vector<std::string> texts(std::string_view key) const override { return holder_of(key).texts(last_part(key)); }

  std::vector<int> counts(std::string_view key) const override { return holder_of(key).counts(last_part(key)); }

  void allow_only(std::string_view key, std::string_view supported) const override {
    holder_of(key).allow_only(last_part(key), supported);
  }

  [[noreturn]] void refuse(std::string_view key, std::string_view reason) const override {
    holder_of(key).refuse(last_part(key), reason);
  }

  void translate_as_decoder() override { translate_decoder(result_); }
  void ignore_tensors(std::string start) override { result_.ignored.push_back(std::move(start)); }

 private:
  static std::string_view last_part(std::string_view key) { return key.substr(key.rfind('.') + 1); }

  config holder_of(std::string_view key) const {
    config holder = result_.settings;
    for (std::size_t dot = key.find('.'); dot != std::string_view::npos; dot = key.find('.')) {
      holder = key.starts_with("rope.") ? rope_section(result_) : holder.section(key.substr(0, dot));
      key.remove_prefix(dot + 1);
    }
    return holder;
  }

  translation& result_;
};

}  // namespace tgraph::detail
