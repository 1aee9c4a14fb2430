#pragma once

#include <tgraph/cuda/matmul_input.cuh>
#include <tgraph/cuda/matmul_output.cuh>
#include <tgraph/cuda/tile_fragments.cuh>

#include <cublasLt.h>

// A projection of many tokens with cuBLASLt, in builds that ask for it. Weights are decoded into scratch for each step,
// and the epilogue is a pass of its own, so it pays only where the product is large beside both.
namespace tgraph::gpu::detail {

inline void check(cublasStatus_t status, const char* doing) {
  require(status == CUBLAS_STATUS_SUCCESS, error_kind::device_failure, "cuBLASLt failed while ", doing, ": ",
          cublasLtGetStatusString(status));
}

/// A row for each token. Like the decoded weights, it has the columns of every four in the order 0, 2, 1, 3.
struct row_major_input : matmul_input {
  int columns;

  TGRAPH_DEVICE void store_step(int token, int step, uint4 even, uint4 odd) const {
    uint2* to =
        reinterpret_cast<uint2*>(halves + 2 * (std::size_t{1} * token * columns + step / 16 * formats::tile_columns)) +
        step % 16;
    to[0] = {even.x, odd.x};
    to[16] = {even.y, odd.y};
    to[32] = {even.z, odd.z};
    to[48] = {even.w, odd.w};
  }
};

/// A warp for each tile: x counts the strips, and y the tiles of one.
template <int = 0> __global__ void __launch_bounds__(32) decode_tiles(strip first, __half* rows) {
  __shared__ uint4 turned[2][32][9];  // Each lane's 64 columns of two rows, padded to spread over the banks.
  const int lane = threadIdx.x;
  uint4 fragments[16];
  unpack_tile(first.format, first.data + (std::size_t{blockIdx.x} * gridDim.y + blockIdx.y) * first.tile_bytes, lane,
              {}, fragments);
  TGRAPH_UNROLL
  for (int i = 0; i < 8; ++i) {
    turned[0][lane][i] = {fragments[2 * i].x, fragments[2 * i].z, fragments[2 * i + 1].x, fragments[2 * i + 1].z};
    turned[1][lane][i] = {fragments[2 * i].y, fragments[2 * i].w, fragments[2 * i + 1].y, fragments[2 * i + 1].w};
  }
  __syncwarp();
  wait_for_previous_kernel();
  uint4* to = reinterpret_cast<uint4*>(rows) +
              (std::size_t{blockIdx.x} * formats::tile_rows * gridDim.y + blockIdx.y) * 32 + lane;
  TGRAPH_UNROLL
  for (int row = 0; row < formats::tile_rows; ++row)
    to[row * gridDim.y * 32] = turned[row / 8][row % 8 * 4 + lane / 8][lane % 8];
}

inline constexpr int tokens_a_finishing_thread = 16;

/// Turns raw products into results, in place: x counts the rows, and y the tokens.
template <std::derived_from<ops::projection> Op>
__global__ void finish_products(const __grid_constant__ projection_record<Op> stage, const float* factors, int tokens) {
  wait_for_previous_kernel();
  const projection_branch& owner = stage.own_branches[0];
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index >= owner.rows) return;
  const output_row<Op> row(stage, owner.first_unit + index / formats::tile_rows, index % formats::tile_rows);
  const int first = blockIdx.y * tokens_a_finishing_thread;
  float products[tokens_a_finishing_thread];
  typename output_row<Op>::extras others[tokens_a_finishing_thread];
  TGRAPH_UNROLL
  for (int i = 0; i < tokens_a_finishing_thread; ++i) {
    const int token = lesser(first + i, tokens - 1);
    products[i] = owner.y.row(token)[index] * factors[token];
    others[i] = row.read(token);
  }
  TGRAPH_UNROLL
  for (int i = 0; i < tokens_a_finishing_thread; ++i)
    row.write(first + i, first + i < tokens, [&](int /*only*/) { return products[i]; }, others[i]);
}

/// Bytes for the decoded weights, or 0 if the fused kernel is the faster.
inline std::size_t cublas_weight_bytes(const projection_core& stage, int tokens) {
  const projection_branch& only = stage.branch(0);
  const std::size_t bytes =
      sizeof(__half) * stage.units * formats::tile_rows * stage.layout.column_tiles * formats::tile_columns;
  codebook_set books;  // Each of decode_tiles' small blocks would have to fetch its own.
  books.add(only.first_strips[0].format);
  const bool is_faster = books.members == 0 && stage.branch_count * stage.most_matrices == 1 &&
                         stage.input.columns >= 2 * only.rows && tokens >= 4096;
  return is_faster && bytes <= 128 << 20 ? bytes : 0;
}

/// The stage's scratch starts with `work_bytes` for cuBLASLt. Then come the input and the weights.
template <std::derived_from<ops::projection> Op>
void multiply_with_cublas(const projection_record<Op>& stage, std::size_t work_bytes, const launcher& launch) {
  const projection_branch& only = stage.own_branches[0];
  const int columns = stage.layout.column_tiles * formats::tile_columns;
  const row_major_input input{{stage.scratch + work_bytes, launch.tokens}, columns};
  auto* weights = reinterpret_cast<__half*>(stage.scratch + work_bytes +
                                            matmul_input::bytes(launch.tokens, stage.layout.column_tiles));
  prepare_matmul_input(stage, input, launch.tokens, launch);
  const dim3 tiles(stage.units, stage.layout.column_tiles);
  launch(decode_tiles<>, {tiles, 32}, only.first_strips[0], weights);

  cublasLtMatmulDescOpaque_t product{};
  cublasLtMatrixLayoutOpaque_t layouts[3]{};
  const cublasOperation_t transposed = CUBLAS_OP_T;
  const float one = 1;
  const float zero = 0;
  const char* doing = "multiplying";
  check(cublasLtMatmulDescInit(&product, CUBLAS_COMPUTE_32F, CUDA_R_32F), doing);
  check(cublasLtMatmulDescSetAttribute(&product, CUBLASLT_MATMUL_DESC_TRANSA, &transposed, sizeof transposed), doing);
  check(cublasLtMatrixLayoutInit(&layouts[0], CUDA_R_16F, columns, only.rows, columns), doing);
  check(cublasLtMatrixLayoutInit(&layouts[1], CUDA_R_16F, columns, launch.tokens, columns), doing);
  check(cublasLtMatrixLayoutInit(&layouts[2], CUDA_R_32F, only.rows, launch.tokens, only.y.token_stride), doing);
  check(cublasLtMatmul(static_cast<cublasLtHandle_t>(launch.library), &product, &one, weights, &layouts[0],
                       input.halves, &layouts[1], &zero, only.y.data, &layouts[2], only.y.data, &layouts[2], nullptr,
                       stage.scratch, work_bytes, launch.stream),
        doing);
  launch(finish_products<Op>,
         {dim3(divide_up(only.rows, 256), divide_up(launch.tokens, tokens_a_finishing_thread)), 256}, stage,
         input.factors, launch.tokens);
}

inline std::shared_ptr<void> open_library() {
  cublasLtHandle_t handle = nullptr;
  check(cublasLtCreate(&handle), "starting");
  return owned<cublasLtHandle_t, cublasLtDestroy>(handle);
}

}  // namespace tgraph::gpu::detail
