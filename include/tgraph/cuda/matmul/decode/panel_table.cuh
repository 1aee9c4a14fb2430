#pragma once

#include <tgraph/cuda/executor/context.cuh>
#include <tgraph/cuda/matmul/projection_record.hpp>

namespace tgraph::gpu::detail {

/// The panels of a batch of units, in the order in which they arrive. Lane `s` knows panel `s`, so that a warp can go
/// straight to its own once the input is there.
class panel_table {
 public:
  /// The panels from one to the last of its matrix.
  struct run {
    format_id format;
    int panels;
    int first_chunk;
    int partials;  ///< Bytes into shared memory.
  };

  int panels = 0;
  int chunks = 0;

  TGRAPH_DEVICE panel_table(const projection_core& stage, const grid_context auto& context, int first_unit, int units) {
    const gemv_layout& layout = stage.layout;
    stage.for_each_run(first_unit, units, context.blocks,
                       [&](const projection_branch& owner, int part, int skipped, int count) TGRAPH_INLINE {
                         const panel& weights = owner.first_panels[part];
                         const int chunks_each = weights.chunks(layout.column_tiles);
                         if (const int index = context.lane - panels; index >= 0) {
                           const int partials =
                               (skipped + index) * layout.unit_bytes + part * layout.sharing_warps() * partial_bytes;
                           format_ = static_cast<word>(weights.format);
                           packed_ = (chunks + index * chunks_each) << 16 | partials | ((count - index) & 31);
                         }
                         panels += count;
                         chunks += count * chunks_each;
                       });
  }

  TGRAPH_DEVICE run from(int panel, const gemv_layout& layout) const {
    const word packed = __shfl_sync(all_lanes, packed_, panel);
    return {static_cast<format_id>(__shfl_sync(all_lanes, format_, panel)), static_cast<int>(packed & 31),
            static_cast<int>(packed >> 16), layout.partials_offset + static_cast<int>(packed & 0xffe0)};
  }

 private:
  static constexpr int partial_bytes = formats::tile_rows * sizeof(float);
  static_assert(block_warps * projection_branch::most_matrices <= 32 && partial_bytes % 32 == 0);

  word format_ = 0;
  word packed_ = 0;  ///< The rest of a `run`. Its partials are below 2^16.
};

}  // namespace tgraph::gpu::detail
