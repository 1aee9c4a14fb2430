#pragma once

#include <tgraph/cuda/executor/body.cuh>
#include <tgraph/cuda/executor/step_view.cuh>
#include <tgraph/cuda/recurrent/records.hpp>
#include <tgraph/cuda/recurrent/scaled_rows.cuh>

// The delta rule on tensor cores, for chunks of 64 tokens. With `M` the matrix before a chunk, `d[t]` the decay from
// there to token `t`, and `d[t, s]` the decay after `s` up to `t`:
//
//     delta[t] + beta[t] * sum over s < t of d[t, s] (k[t] . k[s]) delta[s] = beta[t] * (v[t] - d[t] M k[t])
//     y[t] = d[t] M q[t] + sum over s <= t of d[t, s] (q[t] . k[s]) delta[s]
//     M after the chunk = d[last] M + sum over s of d[last, s] delta[s] k[s]
//
// Each decay is the exponential of a sum of gates, and never a quotient. All that does not depend on `M` is prepared
// for every chunk at once, and then a scan takes the chunks in turn.
namespace tgraph::gpu::detail {

inline constexpr int chunk_squares = chunk_tokens / 16;

/// A chunk's queries and keys for one key head. Each token's are scaled to a largest magnitude of 1.
template <int Size> struct chunk_keys {
  shared_square queries[chunk_squares][Size / 16];
  shared_square keys[chunk_squares][Size / 16];
};

/// The rest of what the scan needs for one value head. Its deltas are the true ones times their keys' scales.
struct chunk_terms {
  /// The squares of a lower triangle, row by row.
  struct triangle {
    shared_square squares[chunk_squares * (chunk_squares + 1) / 2];

    TGRAPH_DEVICE shared_square* row(int down) { return squares + down * (down + 1) / 2; }
    TGRAPH_DEVICE const shared_square* row(int down) const { return squares + down * (down + 1) / 2; }
  };

  triangle solution;                   ///< Turns the right sides into the deltas.
  triangle scores;                     ///< `d[t, s] (q[t] . k[s])`
  float value_weights[chunk_tokens];   ///< Of `v[t]` in the right side.
  float recall_weights[chunk_tokens];  ///< Of `M k[t]` there.
  float query_scales[chunk_tokens];
  float decays_so_far[chunk_tokens];
  float decays_to_come[chunk_tokens];
};

static_assert(sizeof(chunk_terms) == chunk_plan::terms_bytes && sizeof(chunk_keys<64>) == chunk_plan::keys_bytes(64));

TGRAPH_DEVICE chunk_terms& terms_of(const chunk_plan& plan, int place, int value_head) {
  return reinterpret_cast<chunk_terms*>(plan.scratch)[std::size_t{1} * value_head * plan.places + place];
}

template <int Size>
TGRAPH_DEVICE chunk_keys<Size>& keys_of(const chunk_plan& plan, const delta_core& core, int place, int value_head) {
  return reinterpret_cast<chunk_keys<Size>*>(
      &terms_of(plan, 0, core.value_heads))[std::size_t{1} * core.key_head_of(value_head) * plan.places + place];
}

/// One chunk of one value head, with a warp for every sixteen tokens.
template <int Size> class chunk_preparation {
 public:
  static constexpr int threads = 32 * chunk_squares;

  struct memory {
    shared_square keys[chunk_squares][Size / 16];
    alignas(16) float system[chunk_tokens][chunk_tokens + 8];  ///< The left sides, below the diagonal.
    float logarithms[chunk_tokens];                            ///< Of `d[t]`, to base 2.
  };

  TGRAPH_DEVICE chunk_preparation(const delta_net_parameters& stage, memory& shared, int first_token, int head)
      : stage_(stage), shared_(shared), first_token_(first_token), head_(head) {}

  TGRAPH_DEVICE void run(chunk_keys<Size>& pairs, chunk_terms& terms) const {
    const float betas[] = {*stage_.core.beta.at(first_token_ + token(0), head_),
                           *stage_.core.beta.at(first_token_ + token(1), head_)};
    if (warp_ == 0) add_up_gates();
    const rows keys = read(stage_.keys);
    const rows queries = read(stage_.queries);
    const bool leads_group = stage_.core.leads_group(head_);
    TGRAPH_UNROLL
    for (int i = 0; i < Size / 16; ++i) {
      shared_.keys[warp_][i].store(keys.halves[i]);
      if (leads_group) pairs.keys[warp_][i].store(keys.halves[i]);
      if (leads_group) pairs.queries[warp_][i].store(queries.halves[i]);
    }
    __syncthreads();

    float strengths[2];
    TGRAPH_UNROLL
    for (int lower = 0; lower < 2; ++lower) {
      const int own = token(lower);
      strengths[lower] = betas[lower] * keys.scales[lower] * keys.scales[lower];
      if (threadIdx.x % 4 != 0) continue;
      const float so_far = terms.decays_so_far[own] = power_of_two(shared_.logarithms[own]);
      terms.decays_to_come[own] = decay(chunk_tokens - 1, own);
      terms.value_weights[own] = betas[lower] * keys.scales[lower];
      terms.recall_weights[own] = strengths[lower] * so_far;
      terms.query_scales[own] = queries.scales[lower] * rsqrtf(Size);
    }
    TGRAPH_ROLLED
    for (int across = 0; across <= warp_; ++across) {
      float_square scores = queries.dots(shared_.keys[across]);
      scores.for_each(keys.dots(shared_.keys[across]), [&](float& score, float overlap, int lower, int column) {
        const int later = token(lower);
        const int earlier = 16 * across + column;
        score = earlier <= later ? score * decay(later, earlier) : 0;
        shared_.system[later][earlier] = earlier < later ? strengths[lower] * decay(later, earlier) * overlap : 0;
      });
      terms.scores.row(warp_)[across].store(narrow(scores));
    }
    __syncthreads();
    if (threadIdx.x < chunk_tokens) invert(terms.solution);
  }

 private:
  using rows = scaled_rows<Size / 16>;

  TGRAPH_DEVICE int token(int lower) const { return 16 * warp_ + float_square::row(lower); }
  TGRAPH_DEVICE float decay(int later, int earlier) const {
    return power_of_two(shared_.logarithms[later] - shared_.logarithms[earlier]);
  }

  TGRAPH_DEVICE rows read(const input_view& x) const {
    const int first = stage_.core.key_head_of(head_) * Size;
    float_square squares[Size / 16];
    TGRAPH_UNROLL
    for (int i = 0; i < Size / 16; ++i)
      squares[i].for_each_pair([&](float* pair, int lower, int column) {
        const float2 both =
            *reinterpret_cast<const float2*>(x.row(first_token_ + token(lower)) + first + 16 * i + column);
        pair[0] = both.x;
        pair[1] = both.y;
      });
    return rows(squares, 1);
  }

  /// A gate that leaves nothing is cut short, so that it does not swamp the later ones in the sum.
  TGRAPH_DEVICE void add_up_gates() const {
    const int lane = threadIdx.x;
    const auto gate = [&](int own) {
      return fmaxf(*stage_.core.gates.at(first_token_ + own, head_) * 1.44269504F, -127);
    };
    const float second = gate(2 * lane + 1);
    float total = gate(2 * lane) + second;
    TGRAPH_UNROLL
    for (int distance = 1; distance < 32; distance *= 2)
      if (const float before = __shfl_up_sync(all_lanes, total, distance); lane >= distance) total += before;
    shared_.logarithms[2 * lane] = total - second;
    shared_.logarithms[2 * lane + 1] = total;
  }

  /// By substitution in floats, with a thread for each row of the inverse.
  TGRAPH_DEVICE void invert(chunk_terms::triangle& inverse) const {
    const int own = threadIdx.x;
    float x[chunk_tokens];
    TGRAPH_UNROLL
    for (int i = 0; i < chunk_tokens; ++i) x[i] = i == own ? 1 : 0;
    const auto eliminate = [&](int highest, int lowest) TGRAPH_INLINE {
      TGRAPH_UNROLL
      for (int known = highest; known >= lowest; --known) {
        TGRAPH_UNROLL
        for (int i = 0; i < chunk_tokens; ++i)
          if (i < known) x[i] = fmaf(-x[known], shared_.system[known][i], x[i]);
      }
    };
    if (warp_ == 1) eliminate(chunk_tokens - 1, 32);
    eliminate(31, 1);
    TGRAPH_UNROLL
    for (int i = 0; i < chunk_tokens; i += 8)
      if (i / 16 <= own / 16)
        inverse.row(own / 16)[i / 16].run(own % 16, i / 8 % 2) = {
            pack_halves(x[i], x[i + 1]), pack_halves(x[i + 2], x[i + 3]), pack_halves(x[i + 4], x[i + 5]),
            pack_halves(x[i + 6], x[i + 7])};
  }

  const delta_net_parameters& stage_;
  memory& shared_;
  int first_token_;
  int head_;
  int warp_ = warp_index();
};

/// x counts the value heads, and y the places.
template <int Size>
__global__ void __launch_bounds__(chunk_preparation<Size>::threads, 4)
    prepare_chunks(const __grid_constant__ delta_net_parameters stage, const __grid_constant__ chunk_plan plan,
                   const __grid_constant__ step_view step) {
  __shared__ typename chunk_preparation<Size>::memory shared;
  wait_for_previous_kernel();
  const int head = blockIdx.x;
  const int place = blockIdx.y;
  const int covered = (place + 1) * chunk_tokens - 1;  // Any chunk that has this place has this token.
  const step_row& row = step.rows[covered];
  if (row.earlier / chunk_tokens >= plan.chunks(row.earlier + 1 + row.later)) return;
  chunk_preparation<Size>(stage, shared, covered - row.earlier % chunk_tokens, head)
      .run(keys_of<Size>(plan, stage.core, place, head), terms_of(plan, place, head));
}

}  // namespace tgraph::gpu::detail
