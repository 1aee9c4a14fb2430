#pragma once

#include <tgraph/formats/checks.hpp>
#include <tgraph/io/open.hpp>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace tgraph::detail {

struct float_matrix {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::vector<float> values{};
};

/// An adapter adds `factor * b * a` to a matrix.
struct low_rank_pair {
  float_matrix a;
  float_matrix b;
  double factor = 1;
};

/// By the name that GGUF has for the matrix, and in its order of rows and columns.
using adapter_pairs = std::map<std::string, low_rank_pair>;

/// The two tensors of a file that have these names.
low_rank_pair read_pair(const checkpoint& file, const std::string& a, const std::string& b);

adapter_pairs read_gguf_adapter(const std::string& path, const checkpoint& base);
adapter_pairs read_peft_adapter(const std::string& folder, const checkpoint& base, const open_options& options);

/// Reads those that the options name, and adds them as <tgraph/formats/adapter_tensors.hpp> describes.
void add_adapters(checkpoint& model, const open_options& options);

}  // namespace tgraph::detail
