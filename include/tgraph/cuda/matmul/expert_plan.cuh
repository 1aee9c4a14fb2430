#pragma once

#include <tgraph/cuda/matmul/projection_record.cuh>
#include <tgraph/cuda/matmul/top_k.cuh>

// In a short step a token's experts make one matrix: one below another, or side by side if their products are summed.
// Only the producer knows where the tiles come from, and the consumers run an ordinary projection of one token.
namespace tgraph::gpu::detail {

struct expert_plan {
  expert_choice choice;
  int rows;  ///< Of one expert, like the next three.
  int columns;
  int units;
  int column_tiles;
  int panel_strides[projection_branch::most_matrices];  ///< From one expert to the next.
  int early_choices = 0;  ///< How many go to L2 while the rest are made, when memory would otherwise be idle.
  int early_bytes[projection_branch::most_matrices] = {};  ///< A block's share of one expert.

  void plan_early_reads(const projection_branch& owner, int blocks) {
    constexpr std::size_t bytes_while_choosing = 28 << 10;  // For each block: about a microsecond's worth.
    std::size_t shares[projection_branch::most_matrices] = {};
    for (int part = 0; part < owner.matrices; ++part)
      shares[part] = formats::tiled_bytes(owner.first_panels[part].format, rows, columns) / blocks / 128 * 128;
    const std::size_t both = shares[0] + shares[1];
    if (!choice.routes() || both == 0 || both > bytes_while_choosing) return;
    early_choices = lesser(choice.used / 2, static_cast<int>(bytes_while_choosing / both));
    for (int part = 0; part < owner.matrices; ++part) early_bytes[part] = static_cast<int>(shares[part]);
  }

  TGRAPH_DEVICE void stream(const projection_core& stage, producer& producer) const {
    stage.prefetch_gain(producer);
    const int early = producer.tokens() == 1 && producer.runs_whole_step() ? early_choices : 0;
    // What is already on its way to L2 needs no time in the pace.
    const float share_of_pace = producer.tokens() - early * reciprocal(choice.used);
    const int own_expert = find_experts(stage, producer, early);
    const auto panel_of = [&](const projection_branch& owner, int part, int rank, int unit) {
      panel found = owner.first_panels[part];
      const unsigned index = __shfl_sync(all_lanes, own_expert, rank) * panel_strides[part] + unit;
      found.data += std::size_t{index} * static_cast<unsigned>(column_tiles * found.tile_bytes);
      return found;
    };
    stage.for_each_panel(
        producer, stage.layout.units_at_once, stage.layout.column_tiles,
        [&](const projection_branch& owner, int part, int unit, int /*start*/, int tiles, float sharers) TGRAPH_INLINE {
          const int bytes = owner.first_panels[part].tile_bytes;
          const int at_once = 1 << owner.first_panels[part].chunk_shift;
          int rank = choice.is_summed ? 0 : small_quotient(unit, units);
          unit -= rank * units;
          int next = 0;  // Tile of this expert.
          TGRAPH_ROLLED
          for (; tiles > 0; tiles -= at_once) {
            int left = lesser(at_once, tiles);
            producer.send(left * bytes, left, sharers * share_of_pace, [&](const copy_group& copies, byte* to) {
              TGRAPH_ROLLED
              for (int run = 0; left > 0; left -= run, to += run * bytes) {
                run = lesser(left, column_tiles - next);
                copies.copy<reuse::never>(to, panel_of(owner, part, rank, unit).data + next * bytes, run * bytes);
                next += run;
                rank += next == column_tiles;
                next = next == column_tiles ? 0 : next;
              }
            });
          }
        });
  }

  /// Lane `r` asks for the weight of choice `r`.
  TGRAPH_DEVICE auto weight_sources(const auto& context) const {
    return [this, &context](int /*only*/) {
      return source_in(choice.weights, context.token, context.lane, context.lane < choice.used);
    };
  }

  /// In a sum, each expert's columns fill whole tiles.
  TGRAPH_DEVICE bool is_padding(int column) const { return column % (column_tiles * formats::tile_columns) >= columns; }

  /// The index of a result, from its row in the joined matrix, where each expert fills whole units.
  TGRAPH_DEVICE int result_at(int row, int in_padding) const {
    const int rank = small_quotient(row >> 4, units);
    row -= rank * units * formats::tile_rows;
    return row < rows ? rank * rows + row : in_padding;
  }

 private:
  /// Every block works the choices out for itself, which is quicker than waiting for one to pass them on.
  TGRAPH_DEVICE int find_experts(const projection_core& stage, producer& producer, int early) const {
    const float* row = choice.chosen.row(producer.token);
    if (!producer.runs_whole_step()) wait_for_previous_kernel();
    if (choice.routes()) producer.remembered = {row, route(stage, producer, early)};
    if (producer.remembered.row == row && choice.chosen.layout.is_dense())
      return lesser(producer.remembered.value, choice.experts - 1);
    return choice.expert_for(read<float, 1>(producer, [&](int /*only*/) {
      return source_in(choice.chosen, producer.token, producer.lane, producer.lane < choice.used);
    })[0]);
  }

  TGRAPH_DEVICE int route(const projection_core& stage, const producer& producer, int early) const {
    const byte* starts[projection_branch::most_matrices];
    word strides[projection_branch::most_matrices];
    word bytes[projection_branch::most_matrices];
    TGRAPH_UNROLL
    for (int part = 0; part < projection_branch::most_matrices; ++part) {
      const panel& first = stage.branch(0).first_panels[part];
      bytes[part] = early_bytes[part];
      starts[part] = first.data + producer.block * bytes[part];
      strides[part] = panel_strides[part] * column_tiles * first.tile_bytes;
    }
    const lane_choice own = choose_experts(choice.router, producer, [&](int rank, word expert) {
      if (rank >= early) return;
      TGRAPH_UNROLL
      for (int part = 0; part < projection_branch::most_matrices; ++part)
        if (bytes[part] > 0) prefetch_to_l2(starts[part] + std::size_t{expert} * strides[part], bytes[part]);
    });
    if (producer.block == producer.blocks - 1) write_choices(choice.router, producer, own);
    return own.expert;
  }
};

TGRAPH_DEVICE const expert_plan& experts_of(const projection_core& stage) {
  return at<expert_plan>(reinterpret_cast<const byte*>(&stage), stage.experts_offset);
}

}  // namespace tgraph::gpu::detail
