#include "webgpu/schedule.hpp"

#include <tgraph/plan/describe.hpp>

#include <algorithm>
#include <bit>
#include <numeric>

#include "webgpu/shaders/heads.hpp"
#include "webgpu/shaders/shortlists.hpp"

namespace tgraph::webgpu::detail {

schedule::schedule(bound_model bound, const compiled_program& code, adapter_facts given)
    : model(std::move(bound)),
      program(code),
      adapter(std::move(given)),
      buffer_bytes(first_extent_buffer),
      report{model.info, {}, describe_stages(model, code.graphs), describe_stages(model, code.graphs)} {
  const plan planned = make_plan(model, code.graphs, model.info.batch, memory_reuse::allowed);
  size_buffers(planned);
  write_stages(planned, code.kinds);
  buffer_bytes[constants_buffer] = model.constants.size();

  report.model.device = adapter.name;
  report.model.lowering = "shaders";
  memory_report& memory = report.memory;
  memory = {model.constants.size(), model.cache.bytes};
  for (const matrix_piece& each : pieces) memory.weights += each.bytes();
  memory.work_space =
      std::accumulate(&buffer_bytes[activations_buffer], &buffer_bytes[first_extent_buffer - 1] + 1, std::size_t{0});
}

void schedule::size_buffers(const plan& planned) {
  const cache_sizes sizes(model.info);
  buffer_bytes[activations_buffer] = planned.activation_bytes;
  buffer_bytes[logits_buffer] = sizeof(float) * lesser(model.info.logit_rows, model.info.batch) * model.info.vocabulary;
  buffer_bytes[hidden_buffer] = sizeof(float) * model.hidden_floats();
  buffer_bytes[taps_buffer] = sizeof(float) * model.tap_floats();
  buffer_bytes[fed_buffer] = sizeof(float) * model.fed_floats();
  buffer_bytes[embedding_rows_buffer] = sizeof(float) * model.embedding_floats();
  buffer_bytes[step_buffer] = sizeof(int) * (first_page_table() + sizes.table_entries());
  for (const cache_extent& extent : model.cache.extents)
    buffer_bytes.push_back(block_bytes(extent) * sizes.count(extent.kind));
}

void schedule::write_stages(const plan& planned, const stage_kind* kinds) {
  buffer_table buffers(model);
  for (int buffer = 0; buffer < first_matrix_buffer + std::ssize(model.matrices); ++buffer)
    buffers.place(buffer, start_of<byte>(buffer));
  const stage of_head{none, "head", "head", lesser(model.info.logit_rows, model.info.batch), true, false, false};
  for (const stage& each : planned.stages) {
    if (each.is_in_head && (stage_ == nullptr || !stage_->is_in_head)) {
      stage_ = &of_head;
      keep_only_outputs(*this, planned.head_input);
    }
    stage_ = &each;
    require_of_op(kinds[each.kind] != nullptr, "it has no shader");
    kinds[each.kind]({each, buffers, nullptr}, *this);
  }
  stage_ = &of_head;
  write_shortlists(*this);
  stage_ = nullptr;
}

void schedule::require_of_op(bool condition, std::string_view otherwise) const {
  require(condition, "the architecture \"", model.info.architecture, "\" cannot run its op \"", stage_->name,
          "\" on WebGPU: ", otherwise);
}

step_size schedule::largest_step() const {
  return {most_tokens(), static_cast<int>(std::bit_ceil(unsigned{1} * model.info.context))};
}

std::size_t schedule::first_page_table() const {
  return 4 + sizeof(step_row) / sizeof(int) * (model.info.batch + model.info.logit_rows) + model.info.logit_rows;
}

ref schedule::place_of(const void* pointer) const {
  const int buffer = static_cast<int>(address_of(pointer) >> offset_bits) - 1;
  const std::size_t offset = address_of(pointer) & ((std::uintptr_t{1} << offset_bits) - 1);
  if (buffer != cache_buffer) return {buffer, offset / 4};
  const std::vector<cache_extent>& extents = model.cache.extents;
  return {first_extent_buffer +
          static_cast<int>(std::ranges::find(extents, offset, &cache_extent::offset) - extents.begin())};
}

std::size_t schedule::add_constants(const std::vector<std::uint32_t>& words) {
  const auto [entry, is_new] = added_constants_.emplace(words, model.constants.size() / 4);
  const auto* bytes = reinterpret_cast<const byte*>(words.data());
  if (is_new) model.constants.insert(model.constants.end(), bytes, bytes + 4 * words.size());
  return entry->second;
}

matrix_piece schedule::piece_of(const matrix_view& matrix, int row) {
  constexpr std::size_t largest_piece = 1 << 30;
  matrix_piece piece{place_of(matrix.data).buffer - first_matrix_buffer,
                     matrix,
                     0,
                     0,
                     &layout_of(matrix.format),
                     static_cast<int>(buffer_bytes.size())};
  // A power of two, so that the cuts of matrices that are multiplied together line up.
  const std::size_t panels = lesser(adapter.largest_buffer, largest_piece) / (piece.panel_bytes() * matrix.experts);
  require_of_op(panels > 0, "16 rows of a matrix are more than a buffer of this adapter can hold");
  const int most_rows = std::cmp_less_equal(matrix.rows, panels * tile_rows)
                            ? matrix.rows
                            : static_cast<int>(std::bit_floor(panels)) * tile_rows;
  piece.first_row = row / most_rows * most_rows;
  piece.rows = lesser(most_rows, matrix.rows - piece.first_row);
  for (const matrix_piece& known : pieces)
    if (is_same_matrix(model.matrices[known.matrix], model.matrices[piece.matrix]) &&
        known.whole.first_row == matrix.first_row && known.whole.rows == matrix.rows &&
        known.whole.experts == matrix.experts && known.first_row == piece.first_row)
      return known;
  buffer_bytes.push_back(piece.bytes());
  return pieces.emplace_back(piece);
}

void schedule::add(std::string source, std::vector<binding> bindings, std::vector<std::uint32_t> arguments,
                   grid_rule workgroups) {
  require_of_op(std::ssize(bindings) <= most_bindings, "it needs more than eight buffers at once");
  for (const int tokens : {lesser(most_tokens(), most_decode_tokens), most_tokens()}) {
    const auto [x, y, z] = workgroups({tokens, largest_step().depth});
    require_of_op(most_of(x, y, z) <= most_workgroups,
                  "it needs over 65,535 workgroups in a row; a smaller batch may help");
  }
  dispatches.push_back({&*sources_.insert(std::move(source)).first, std::move(bindings), std::move(arguments),
                        std::move(workgroups), stage_->kind, stage_->is_in_head});
}

}  // namespace tgraph::webgpu::detail
