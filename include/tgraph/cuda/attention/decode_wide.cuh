#pragma once

#include <tgraph/cuda/attention/cache.cuh>
#include <tgraph/cuda/attention/decode_splits.cuh>
#include <tgraph/cuda/attention/head_steps.cuh>
#include <tgraph/cuda/attention/wide_tiles.cuh>
#include <tgraph/cuda/executor/step_kernel/producer.cuh>

namespace tgraph::gpu::detail {

/// Attention for one token, with wide heads or latent rows. A block that needs keys and values of its own step first
/// writes them to the cache itself. Other blocks may write the same bytes there, so none waits for another.
template <class Record, forms::cache_form Form> struct wide_decoder {
  static TGRAPH_DEVICE attention_span span_of(const Record& stage, const grid_context auto& context) {
    const int index = context.row().index;
    return {stage.plan, stage.core.first_visible(index), index, context.blocks};
  }

  /// Brings each share's first round to L2.
  static TGRAPH_DEVICE void stream(const Record& stage, producer& producer) {
    for_each_share(stage, span_of(stage, producer), producer, [&](const attention_share& share) TGRAPH_INLINE {
      TGRAPH_ROLLED
      for (int i = 0; i < stores * lesser(share.tiles, wide_decode_layout::tiles); ++i) {
        const cache_view& cache = i % stores == 0 ? stage.core.keys : stage.core.values;
        prefetch_to_l2(
            cache.tile(producer.pages(), share.cached_head, (share.first_tile + i / stores) * tile_positions),
            cache.tile_bytes);
      }
    });
  }

  static TGRAPH_DEVICE void run(const Record& stage, consumer& context, const attention_span& span,
                                const attention_share& share) {
    context.forget();
    const position_range seen{greater(span.first, share.first_tile * tile_positions),
                              lesser(span.last, (share.first_tile + share.tiles) * tile_positions - 1)};
    if (context.warp < share.heads) {
      read_head<Form::most_size>(stage.queries, share.first_head + context.warp, context,
                                 &at<__half>(context.shared, wide_decode_layout(stage.core).query(context.warp)),
                                 stage.core.scale_for(context.row()) * log2_of_e);
    } else if (context.warp >= bundle_heads && seen.last >= span.last - context.row().earlier) {
      store_fresh(stage, context, share.cached_head);
    }
    context.sync();
    context.mark();
    if (stage.core.keys.type == cache_type::f16) {
      attend<cache_type::f16>(stage, context, span, share, seen);
    } else {
      attend<cache_type::q8_0>(stage, context, span, share, seen);
    }
    context.sync();
  }

 private:
  static constexpr int stores = Form::is_latent ? 1 : 2;

  static TGRAPH_DEVICE void store_fresh(const Record& stage, consumer& context, int head) {
    const wide_decode_layout layout(stage.core);
    __half* row = &at<__half>(context.shared, layout.bytes() + (context.warp - bundle_heads) * layout.row_bytes);
    TGRAPH_ROLLED
    for (int index = context.warp - bundle_heads; index < stores * fresh_tokens(stage, context);
         index += block_warps - bundle_heads) {
      const int back = index / stores;
      const cache_view& cache = index % stores == 0 ? stage.core.keys : stage.core.values;
      const cache_cell cell(cache, head, context, back);
      if (index % stores == 0) {
        read_head<Form::most_size>(stage.key.source, head, context, row, 1, back);
      } else if constexpr (!Form::is_latent) {
        read_head<Form::most_size>(stage.value.source, head, context, row, 1, back);
      }
      __syncwarp();
      write_cell<Form::most_size>(cache, cell, row, context.lane);
      __syncwarp();
    }
  }

  template <cache_type Type>
  static TGRAPH_DEVICE void attend(const Record& stage, consumer& context, const attention_span& span,
                                   const attention_share& share, position_range seen) {
    context.forget();
    const int own_head = share.first_head + lesser(2 * (context.lane & 3) + (context.lane >> 2 & 1), share.heads - 1);
    const float sink = share.split == span.splits - 1 ? __ldg(stage.core.sinks.at(0, own_head)) * log2_of_e : -INFINITY;
    wide_attention<wide_decode_layout, Type> state(stage.core, context.shared, context.warp, context.lane);
    state.attend(context.pages(), share.cached_head, seen, [seen](int /*row*/) { return seen; });
    state.finish([sink](int /*row*/) { return sink; },
                 [&](const wide_result& own) TGRAPH_INLINE {
                   if (own.row >= share.heads) return;
                   const int index = own_head * stage.core.value_size + own.column;
                   if (span.splits == 1) {
                     context.write(stage.core.y, index, own.low);
                     return context.write(stage.core.y, index + 4, own.high);
                   }
                   float* partial = partial_of(stage, context, span, index >> 3, share.split);
                   context.publish(partial, own.low);
                   context.publish(partial + 4, own.high);
                   context.publish(partial + 8, float4{own.logarithm, own.logarithm, own.logarithm, own.logarithm});
                 });
  }
};

}  // namespace tgraph::gpu::detail
