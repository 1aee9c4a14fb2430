#pragma once

#include <tgraph/formats/checkpoint.hpp>

#include <cstdint>
#include <initializer_list>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tgraph::detail {

/// The wrappers around the text model vary with the class that saved it, and with its version.
std::string_view without_wrappers(std::string_view name);

/// Whether a tensor of a folder, by its full name, is one that the text model needs.
bool is_text_tensor(std::string_view name, std::span<const std::string> ignored);

/// The tensors of a folder that have yet to be translated, under their names within the text model.
class tensor_pool {
 public:
  /// `stored` must outlive it.
  explicit tensor_pool(const checkpoint& stored);

  const std::string& source() const { return source_; }
  bool has(std::string_view name) const { return remaining_.contains(name); }

  /// Null if there is none.
  const stored_tensor* find(std::string_view name) const {
    const auto found = remaining_.find(name);
    return found == remaining_.end() ? nullptr : &found->second;
  }

  /// Each removes a tensor, which must be there. A shape is in transformers' order, slowest first.
  stored_tensor take(const std::string& name);
  stored_tensor take(const std::string& name, std::initializer_list<std::int64_t> shape);
  stored_tensor take_bytes(const std::string& name, std::initializer_list<std::int64_t> shape);
  std::vector<float> take_vector(const std::string& name);
  std::vector<float> take_floats(const std::string& name, std::initializer_list<std::int64_t> shape);

  void reject_leftovers(std::string_view model_type) const;

 private:
  std::string source_;
  std::map<std::string, stored_tensor, std::less<>> remaining_;
};

}  // namespace tgraph::detail
