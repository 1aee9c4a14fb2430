#pragma once

#include <tgraph/models/packed.hpp>

#include <algorithm>
#include <cstdint>
#include <vector>

namespace tgraph::models {

/// A `text_lookup` that joins the rows which a token's last few n-grams hash to. A token reads a few of hundreds of
/// millions, so the table stays where the file is mapped.
class ngram_table {
 public:
  /// Takes the table out of the file: one tensor, or a layer's shards.
  ngram_table(checkpoint& file, int layer) : storage_(file.storage) {
    const settings known(file);
    boundary_ = static_cast<token>(whole_numbers(file, layer, "ple.eos_token_id", 1, 1 << 30)[0]);
    stand_in_ = known.has("ple.image_token_id") ? known.count("ple.image_token_id") : boundary_;
    const std::size_t longest = known.count("ple.ngram_size", 16);
    heads_each_ = known.count("ple.heads_per_ngram", 1024);
    multipliers_ = whole_numbers(file, layer, "ple.layer_multipliers", longest, 0x1p53 - 1);
    offsets_ = whole_numbers(file, layer, "ple.head_offsets", (longest - 1) * heads_each_, 0x1p40);
    sizes_ = whole_numbers(file, layer, "ple.head_vocab_sizes", offsets_.size(), 0x1p40);

    take_shard(file, "per_layer_token_embd.weight");
    while (
        take_shard(file, name_in_layer(layer, "ple_shard.", detail::concatenate(shards_.size(), ".weight").c_str()))) {
    }
    require(!shards_.empty(), error_kind::bad_file, file.source,
            ": the tensor \"per_layer_token_embd.weight\" is missing");
    for (std::size_t head = 0; head < offsets_.size(); ++head)
      require(sizes_[head] > 0 && offsets_[head] + sizes_[head] <= ends_.back(), error_kind::bad_file, file.source,
              ": the n-gram table has ", ends_.back(), " rows, which do not hold those of head ", head);
  }

  double size() const { return static_cast<double>(offsets_.size()) * static_cast<double>(shards_[0].columns()); }

  /// Before the start of the text, or before an earlier boundary, all tokens count as the boundary.
  void operator()(std::span<const token> text, std::span<float> vector) const {
    const int columns = static_cast<int>(shards_[0].columns());
    std::uint64_t hash = 0;
    bool is_past = false;
    for (std::size_t back = 0, head = 0; back < multipliers_.size(); ++back) {
      token id = is_past || back >= text.size() ? boundary_ : text[text.size() - 1 - back];
      if (id < 0) id = stand_in_;
      is_past = back > 0 && id == boundary_;
      hash ^= static_cast<std::uint64_t>(id) * multipliers_[back];
      for (; head < back * heads_each_; ++head) {
        const std::uint64_t row = offsets_[head] + hash % sizes_[head];
        const std::size_t shard = std::ranges::upper_bound(ends_, row) - ends_.begin();
        const stored_tensor& own = shards_[shard];
        detail::formats::decode_row(own.format, own.row(static_cast<std::int64_t>(row - ends_[shard]) + own.rows()),
                                    columns, &vector[head * columns]);
      }
    }
  }

 private:
  /// A GGUF file has these as settings, and a folder as tensors.
  static std::vector<std::uint64_t> whole_numbers(checkpoint& file, int layer, const char* key, std::size_t count,
                                                  double most) {
    const settings known(file);
    const std::span<const double> given = known.numbers(key);
    const std::vector<double> numbers =
        known.has(key) ? std::vector(given.begin(), given.end()) : take_integers(file, name_in_layer(layer, key, ""));
    const auto is_whole = [&](double number) { return number >= 0 && number <= most && number == floor(number); };
    require(numbers.size() == count && std::ranges::all_of(numbers, is_whole), error_kind::bad_file, file.source,
            ": \"", known.full_key(key), "\" should be ", count, " whole numbers up to ", most);
    return {numbers.begin(), numbers.end()};
  }

  bool take_shard(checkpoint& file, const std::string& name) {
    const auto entry = file.tensors.extract(name);
    if (entry.empty()) return false;
    const stored_tensor& shard = shards_.emplace_back(entry.mapped());
    const format_info* format = find_format(shard.format);
    require(detail::formats::supported::contains(shard.format) && shard.columns() == shards_[0].columns() &&
                shard.columns() <= 1 << 20 && shard.columns() % format->block_values == 0 &&
                std::cmp_equal(shard.row_bytes(), shard.columns() / format->block_values * format->block_bytes),
            error_kind::bad_file, file.source, ": the tensor \"", name,
            "\" has a size or a format that is not supported");
    ends_.push_back((ends_.empty() ? 0 : ends_.back()) + shard.rows());
    return true;
  }

  std::vector<std::shared_ptr<const void>> storage_;
  std::vector<stored_tensor> shards_;
  std::vector<std::uint64_t> ends_;  ///< Of the shards, in rows.
  std::vector<std::uint64_t> multipliers_;
  std::vector<std::uint64_t> offsets_;
  std::vector<std::uint64_t> sizes_;
  std::size_t heads_each_ = 0;
  token boundary_ = 0;
  token stand_in_ = 0;  ///< For an embedding that is fed.
};

}  // namespace tgraph::models
