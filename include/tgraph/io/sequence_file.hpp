#pragma once

#include <tgraph/io/mapped_file.hpp>
#include <tgraph/runtime/model.hpp>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <string>

namespace tgraph {
namespace detail {

/// A file that is removed unless it takes another's place. Only its owner can read it.
class temporary_file {
 public:
  explicit temporary_file(const std::filesystem::path& folder)
      : path_(folder / ".tgraph-XXXXXX"), descriptor_(::mkostemp(path_.data(), O_CLOEXEC)) {}
  temporary_file(const temporary_file&) = delete;
  temporary_file& operator=(const temporary_file&) = delete;
  ~temporary_file() {
    if (descriptor_ < 0) return;
    ::close(descriptor_);
    if (!path_.empty()) ::unlink(path_.c_str());
  }

  /// If it fails, `errno` says why.
  bool write_as(std::span<const byte> bytes, const std::filesystem::path& destination) {
    if (descriptor_ < 0) return false;
    while (!bytes.empty()) {
      const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
      if (written < 0 && errno != EINTR) return false;
      bytes = bytes.subspan(greater<ssize_t>(written, 0));
    }
    if (::fsync(descriptor_) != 0 || std::rename(path_.c_str(), destination.c_str()) != 0) return false;
    path_.clear();
    return true;
  }

 private:
  std::string path_;
  int descriptor_;
};

inline bool may_be_replaced(const std::string& path) {
  if (!path_exists(path)) return true;
  const mapped_file old(path);
  const auto magic = std::as_bytes(std::span(&saved_header::usual_magic, 1));
  return old.bytes().empty() ||
         std::memcmp(old.bytes().data(), magic.data(), lesser(old.bytes().size(), magic.size())) == 0;
}

}  // namespace detail

/// The file appears whole or not at all. It replaces only an earlier saved sequence, or an empty file.
inline void save_sequence(const sequence& text, const std::filesystem::path& path) {
  std::error_code failure;
  const std::filesystem::path destination = weakly_canonical(path, failure);
  require(!failure, error_kind::bad_file, path.string(), ": cannot write the file: ", failure.message());
  require(detail::may_be_replaced(destination), error_kind::bad_file, path.string(),
          ": this file is not a saved sequence, so it is not replaced");
  const std::vector<std::uint8_t> saved = text.save();
  detail::temporary_file file(destination.parent_path());
  if (file.write_as(saved, destination)) return;
  failure = {errno, std::generic_category()};
  fail(error_kind::bad_file, path.string(), ": cannot write the file: ", failure.message());
}

inline sequence restore_sequence(model& loaded, const std::filesystem::path& path,
                                 std::span<const float> adapter_scales = {}) {
  const detail::mapped_file file(path);
  try {
    return loaded.restore(file.bytes(), adapter_scales);
  } catch (const error& failure) {
    fail(failure.kind(), path.string(), ": ", failure.what());
  }
}

}  // namespace tgraph
