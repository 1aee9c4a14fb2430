#pragma once

#include "budget.hpp"

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>

namespace tgraph::detail::jinja {

/// Who wrote a byte. Only the template's own markup may spell a special token.
enum class origin : char { markup, caller };

/// A string that knows the origin of each of its bytes, through whatever a template does to it.
class text {
 public:
  text() = default;
  explicit text(std::string_view bytes, origin from = origin::markup) { append(bytes, from); }

  std::string_view bytes() const { return bytes_; }
  std::size_t size() const { return bytes_.size(); }
  bool empty() const { return bytes_.empty(); }

  origin origin_at(std::size_t at) const { return static_cast<origin>(origins_[at]); }

  /// Where the run of bytes with the same origin as the one at `at` ends.
  std::size_t end_of_span(std::size_t at) const {
    return std::min(origins_.find_first_not_of(origins_[at], at), size());
  }

  text slice(std::size_t begin, std::size_t end) const {
    text part;
    part.append(*this, begin, end);
    return part;
  }

  text& append(std::string_view bytes, origin from = origin::markup) {
    check_room(bytes.size());
    bytes_.append(bytes);
    origins_.append(bytes.size(), static_cast<char>(from));
    return *this;
  }

  text& append(const text& other, std::size_t begin, std::size_t end) {
    check_room(end - begin);
    bytes_.append(other.bytes_, begin, end - begin);
    origins_.append(other.origins_, begin, end - begin);
    return *this;
  }

  text& append(const text& other) { return append(other, 0, other.size()); }

  /// Throws unless so many more bytes would fit.
  void check_room(std::size_t more) const {
    if (more > max_string_bytes - size()) fail("a string is longer than the limit of ", max_string_bytes, " bytes");
  }

 private:
  std::string bytes_;
  std::string origins_;
};

}  // namespace tgraph::detail::jinja
