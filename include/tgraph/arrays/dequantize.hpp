#pragma once

#include <tgraph/arrays/view.hpp>
#include <tgraph/formats/supported.hpp>

namespace tgraph::arrays {
namespace detail {

template <class Y> struct dequantize_work {
  view<Y> y;
  format_id format;
  const byte* rows;
  std::int64_t row_bytes;

  TGRAPH_HOST_DEVICE void operator()(std::int64_t flat) const {
    const axes index = unflatten(flat, y.extents);
    formats::supported::visit(format, [&]<class Format>(Format) {
      *y.at(index) = from_float<Y>(
          formats::value_in_row<Format>(rows + flat / y.extents[0] * row_bytes, static_cast<int>(index[0])));
    });
  }
};

}  // namespace detail

/// Decodes rows of weights, as a file stores them, one after another.
template <element Y> void dequantize(const executor auto& where, view<Y> y, format_id format, const void* rows) {
  const format_info* info = find_format(format);
  require(detail::formats::supported::contains(format), "the format ", info != nullptr ? info->name : "?",
          " is not supported");
  require(y.extents[0] % info->block_values == 0 && y.extents[0] < 1 << 30, "rows of ", y.extents[0],
          " values cannot be in ", info->name);
  where.for_each(y.extents.product(),
                 detail::dequantize_work<Y>{y, format, static_cast<const detail::byte*>(rows),
                                            y.extents[0] / info->block_values * info->block_bytes});
}

}  // namespace tgraph::arrays
