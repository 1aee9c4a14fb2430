#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/formats/checkpoint.hpp>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

// The checks that every reader makes, so that one fault has one message whatever the file's format.
namespace tgraph::detail {

static_assert(std::endian::native == std::endian::little, "tgraph uses little-endian weights in place");

inline constexpr std::uint64_t max_tensors = 1U << 20;
inline constexpr std::uint64_t max_tensor_values = std::uint64_t{1} << 48;

inline constexpr std::string_view fetch_again = "The download is probably incomplete; fetch the file again.";

inline std::string_view as_text(std::span<const std::uint8_t> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

/// Quotes text from a file for a message. It may be long, or hold a terminal's control codes.
inline std::string in_quotes(std::string_view text) {
  constexpr std::size_t longest = 120;
  std::string result = "\"";
  for (const char letter : text.substr(0, longest)) result += letter >= ' ' && letter <= '~' ? letter : '?';
  return result + (text.size() > longest ? "...\"" : "\"");
}

/// Recognises what a failed download leaves in place of a file.
inline void reject_placeholder(std::span<const std::uint8_t> bytes, std::string_view source) {
  require(!bytes.empty(), source, ": the file is empty. ", fetch_again);

  std::string start;
  for (const char letter : as_text(bytes).substr(0, 256)) {
    if (start.empty() && (letter <= ' ' || letter > '~')) continue;  // White space, or a byte-order mark.
    start += letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  require(!start.starts_with("version https://git-lfs"), source,
          ": this is a Git LFS pointer, not the file it stands for. Run `git lfs pull`, or download the file itself.");
  for (const char* opening : {"<!doctype", "<html", "<head", "<body", "<?xml", "<!--"})
    require(!start.starts_with(opening), source,
            ": this is a web page. Download the file itself, not the page that shows it or asks you to log in.");
}

inline constexpr std::string_view use_adapter = "Open its base model, and give this as an adapter, as with --lora.";

inline void refuse_adapter(const checkpoint& file) {
  require(file.text("general.type", "model") != "adapter", error_kind::bad_file, file.source,
          ": this is a LoRA adapter, not a model. ", use_adapter);
}

/// The bytes that a tensor of this format and shape takes. Afterwards no product of its extents can overflow.
inline std::uint64_t checked_size(const stored_tensor& tensor, std::string_view name, std::string_view source) {
  const format_info* format = find_format(tensor.format);
  if (format == nullptr || format->id == format_id::fp8)  // No file has that one's blocks.
    fail(source, ": tensor ", in_quotes(name), " has the unknown type id ", static_cast<std::uint32_t>(tensor.format));

  std::uint64_t values = 1;
  for (const std::int64_t extent : tensor.extents) {
    const auto count = static_cast<std::uint64_t>(extent);
    if (count > max_tensor_values / values)
      fail(source, ": tensor ", in_quotes(name), " is too large: its shape holds over 2^48 values");
    if (count != 0) values *= count;
  }
  if (tensor.columns() % format->block_values != 0)
    fail(source, ": tensor ", in_quotes(name), " has rows of ", tensor.columns(), " values, which is not whole ",
         format->name, " blocks of ", format->block_values);
  return static_cast<std::uint64_t>(tensor.columns() / format->block_values * format->block_bytes * tensor.rows());
}

/// The `size` bytes that lie `offset` past `data_start`, which must be inside the file.
inline std::span<const std::uint8_t> tensor_bytes(std::span<const std::uint8_t> file, std::uint64_t data_start,
                                                  std::uint64_t offset, std::uint64_t size, std::string_view name,
                                                  std::string_view source) {
  if (offset >> 62 != 0) fail(source, ": tensor ", in_quotes(name), " has the impossible offset ", offset);
  if (size == 0) return {};
  const std::uint64_t end = data_start + offset + size;
  if (end > file.size())
    fail(source, ": tensor ", in_quotes(name), " ends at byte ", end, ", but the file has ", file.size(),
         ": it is truncated. ", fetch_again);
  return file.subspan(data_start + offset, size);
}

}  // namespace tgraph::detail
