#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/base/portability.hpp>
#include <tgraph/formats/checkpoint.hpp>

#include <span>
#include <string>
#include <string_view>

namespace tgraph {

/// A checkpoint's settings as one layer sees them: keys lack the architecture's prefix, and an array with an entry
/// for each layer reads as that layer's number.
class settings {
 public:
  explicit settings(const checkpoint& file, int layer = 0)
      : file_(&file), architecture_(file.text("general.architecture")), layer_(layer) {}

  const std::string& architecture() const { return architecture_; }
  std::string full_key(std::string_view key) const { return detail::concatenate(architecture_, ".", key); }
  bool has(std::string_view key) const { return file_->find_metadata(full_key(key)) != nullptr; }

  double number(std::string_view key) const {
    const std::string full = full_key(key);
    const metadata_value* found = file_->find_metadata(full);
    const bool is_per_layer = found != nullptr && found->is_array && layer_ < std::ssize(found->numbers);
    if (found != nullptr && found->numbers.size() > 1)
      require(is_per_layer, error_kind::bad_file, file_->source, ": the setting \"", full, "\" has ",
              found->numbers.size(), " numbers, but none for layer ", layer_);
    const double result = is_per_layer ? found->numbers[layer_] : file_->number(full);
    require(__builtin_isfinite(result), error_kind::bad_file, file_->source, ": the setting \"", full,
            "\" is not a finite number");
    return result;
  }
  double number(std::string_view key, double fallback) const { return has(key) ? number(key) : fallback; }

  /// A whole array, or nothing if the key is absent.
  std::span<const double> numbers(std::string_view key) const {
    const metadata_value* found = file_->find_metadata(full_key(key));
    return found != nullptr ? std::span(found->numbers) : std::span<const double>();
  }

  /// A whole number from 1 to `most`.
  int count(std::string_view key, int most = 1 << 30) const {
    const double result = number(key);
    require(result >= 1 && result <= most && result == static_cast<int>(result), error_kind::bad_file, file_->source,
            ": the setting \"", full_key(key), "\" is ", result, ", but should be a whole number from 1 to ", most);
    return static_cast<int>(result);
  }

  int layers() const { return count("block_count", 4096); }

  std::string_view text(std::string_view key, std::string_view fallback) const {
    return file_->text(full_key(key), fallback);
  }

  const std::string& source() const { return file_->source; }

 private:
  const checkpoint* file_;
  std::string architecture_;
  int layer_;
};

}  // namespace tgraph
