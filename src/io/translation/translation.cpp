#include "translation.hpp"

#include <cstring>

namespace tgraph::detail {

void translation::add_stacked(tensor_pool& pool, const std::string& name, std::string_view start,
                              std::string_view ending, std::int64_t count, std::int64_t rows, std::int64_t columns) {
  stored_tensor& stack = model.tensors[name];
  stack.extents = {columns, rows, count, 1};
  for (std::int64_t expert = 0; expert < count; ++expert) {
    const std::string from = concatenate(start, expert, ending);
    const stored_tensor slice = pool.take(from, {rows, columns});
    if (expert == 0) stack.format = slice.format;
    if (slice.format != stack.format)
      fail(pool.source(), ": tensor \"", from, "\" is ", find_format(slice.format)->name,
           ", but the first expert's is ", find_format(stack.format)->name);
    scattered[name].row_runs.push_back(slice.bytes.data());
  }
}

void translation::add_transposed(const std::string& name, const stored_tensor& from, std::int64_t first,
                                 std::int64_t step) {
  require(find_format(from.format)->block_values == 1, model.source, ": ", name,
          " is stored transposed, and so cannot be quantised");
  const std::int64_t rows = from.columns() / step;
  const std::int64_t columns = from.extents[1];
  model.tensors[name] = {from.format, {columns, rows, from.extents[2], from.extents[3]}, {}};
  scattered[name].read_row = [=, size = find_format(from.format)->block_bytes](std::int64_t row, std::uint8_t* to) {
    const std::size_t stride = from.row_bytes();
    const std::uint8_t* next = from.row(row / rows * columns) + (first + row % rows * step) * size;
    for (std::int64_t column = 0; column < columns; ++column)
      std::memcpy(to + column * size, next + column * stride, size);
  };
}

}  // namespace tgraph::detail
