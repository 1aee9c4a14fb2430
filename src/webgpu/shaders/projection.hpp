#pragma once

#include <span>
#include <vector>

#include "webgpu/weights/decoder.hpp"

// What the products of short steps and of long ones have in common.
namespace tgraph::webgpu::detail {

/// Rows of a branch that are in one buffer of each of its matrices.
struct projection_piece {
  const projection_branch* branch;
  int first_row;
  int end_row;
  std::vector<matrix_piece> matrices;
  bool takes_codes;  ///< All its matrices are quantised, and so meet the input as bytes.
};

/// A projection by experts, or a dense one as that of one expert.
struct projection_shape {
  explicit projection_shape(const projection_stage& stage);

  int column_tiles;
  int used = 1;
  int experts = 1;
  int input_stride = 0;
  bool is_summed = false;
};

/// Declares `columns`, `used`, `expert(token, choice)`, and for a sum `weight(token, choice)`.
void declare_choices(shader& code, const projection_stage& stage);

/// Declares `read_group(token, choice, column)`, which gives 16 inputs with their gains, `encode(group)`, which makes
/// them bytes, and `norm_factor(squares)`.
void declare_input(shader& code, const projection_stage& stage);

/// Declares `name(token, choice, row, products)`, the branch's result.
void declare_result(shader& code, std::string_view name, const projection_stage& stage,
                    const projection_branch& branch);

/// Declares `product(codes, scales, low, high, sizes)`, of a unit of weights and one of inputs.
void declare_product(shader& code);

void write_gemv(schedule& to, const projection_stage& stage, std::span<const projection_piece> pieces);
void write_gemm(schedule& to, const projection_stage& stage, std::span<const projection_piece> pieces);

}  // namespace tgraph::webgpu::detail
