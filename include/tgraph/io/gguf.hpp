#pragma once

#include <tgraph/base/error.hpp>
#include <tgraph/formats/checkpoint.hpp>
#include <tgraph/formats/checks.hpp>
#include <tgraph/io/gguf_parser.hpp>
#include <tgraph/io/mapped_file.hpp>

#include <cstdint>
#include <cstdio>
#include <memory>
#include <span>
#include <string>
#include <utility>

namespace tgraph {
namespace detail {

/// What a file says of its place among a model's shards.
struct shard_label {
  std::uint32_t index;
  std::uint32_t count;
  std::uint32_t total_tensors;

  static shard_label of(const checkpoint& file) {
    return {whole_setting(file, "split.no", 0), whole_setting(file, "split.count", 1),
            whole_setting(file, "split.tensors.count", 0)};
  }

  std::string file_ending() const {
    char text[48] = "";
    static_cast<void>(std::snprintf(text, sizeof text, "-%05u-of-%05u.gguf", index + 1, count));
    return text;
  }

  std::string description() const { return concatenate("shard ", index + 1, " of ", count); }

  bool operator==(const shard_label&) const = default;
};

inline checkpoint map_shard(const std::string& stem, const shard_label& wanted, std::uint32_t model_alignment) {
  const std::string path = stem + wanted.file_ending();
  require(path_exists(path), path, ": ", wanted.description(), " is missing. Put every shard in the same folder.");
  const auto file = std::make_shared<const mapped_file>(path);
  gguf_parser parser(file->bytes(), path);
  const shard_label found = shard_label::of(parser.settings());
  require(found == wanted, path, ": this shard does not match the others: it is ", found.description(), " for ",
          found.total_tensors, " tensors, not ", wanted.description(), " for ", wanted.total_tensors);

  checkpoint shard = std::move(parser).finish(model_alignment);
  shard.storage.push_back(file);
  return shard;
}

/// Reads the whole model to which the shard at `path` belongs.
inline checkpoint join_shards(const std::string& path, shard_label label) {
  const std::string ending = label.file_ending();
  require(label.index < label.count, path, ": the file claims to be ", label.description());
  require(path.ends_with(ending), path, ": this is ", label.description(), ", so its name must end in \"", ending,
          "\" for the others to be found");
  const std::string stem = path.substr(0, path.size() - ending.size());

  label.index = 0;
  checkpoint model = map_shard(stem, label, gguf_parser::default_alignment);
  const std::uint32_t alignment = whole_setting(model, "general.alignment", gguf_parser::default_alignment);
  while (++label.index < label.count) {
    checkpoint shard = map_shard(stem, label, alignment);
    model.storage.push_back(shard.storage.front());
    model.tensors.merge(shard.tensors);  // Leaves the duplicates behind.
    if (!shard.tensors.empty())
      fail(shard.source, ": tensor ", in_quotes(shard.tensors.begin()->first), " is also in an earlier shard");
  }
  require(model.tensors.size() == label.total_tensors, path, ": the shards hold ", model.tensors.size(),
          " tensors, but should hold ", label.total_tensors, ". They may come from different models.");

  for (const char* key : {"split.no", "split.count", "split.tensors.count"}) model.metadata.erase(key);
  model.source = path;
  return model;
}

inline checkpoint map_gguf(const std::string& path) {
  const auto file = std::make_shared<const mapped_file>(path);
  gguf_parser parser(file->bytes(), path);
  const auto label = shard_label::of(parser.settings());
  if (label.count > 1) return join_shards(path, label);

  checkpoint model = std::move(parser).finish();
  model.storage.push_back(file);
  return model;
}

inline checkpoint view_gguf(std::span<const std::uint8_t> bytes, std::string source) {
  checkpoint model = gguf_parser(bytes, std::move(source)).finish();
  const auto label = shard_label::of(model);
  require(label.count <= 1, model.source, ": this is ", label.description(),
          ". Open a model in shards by its path, so that the others can be found.");
  return model;
}

}  // namespace detail

/// Maps a GGUF file into memory. For a model in shards, `path` is any one of them.
inline checkpoint read_gguf(const std::string& path) {
  return detail::reading_file([&] { return detail::map_gguf(path); });
}

/// Reads a GGUF file that is already in memory. Nothing is copied: `bytes` must outlive the checkpoint and its copies.
inline checkpoint read_gguf(std::span<const std::uint8_t> bytes, std::string source = "memory") {
  return detail::reading_file([&] { return detail::view_gguf(bytes, std::move(source)); });
}

}  // namespace tgraph
