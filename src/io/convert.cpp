#include "convert.hpp"

#include <tgraph/base/error.hpp>
#include <tgraph/base/thread_pool.hpp>
#include <tgraph/formats/checks.hpp>
#include <tgraph/formats/quantize.hpp>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstring>
#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace tgraph::detail {
namespace {

constexpr std::size_t piece_bytes = 1U << 20;

std::size_t bytes_of(format_id format, std::int64_t values) {
  const format_info& info = *find_format(format);
  return static_cast<std::size_t>(values / info.block_values * info.block_bytes);
}

/// Some rows of one matrix.
struct piece {
  std::string_view name;
  stored_tensor from;
  const scattered_matrix* scattered;  ///< Null if `from` has its bytes.
  format_id format;
  byte* to;  ///< The start of the whole converted matrix.
  std::int64_t first_row;
  std::int64_t end_row;

  std::size_t input_bytes() const { return bytes_of(from.format, from.columns() * (end_row - first_row)); }
};

bool lies_in_order(const scattered_matrix& matrix, std::size_t size) {
  if (matrix.read_row) return false;
  const std::size_t run_bytes = size / matrix.row_runs.size();
  const auto is_gap = [&](const byte* run, const byte* next) { return run + run_bytes != next; };
  return matrix.column_order.empty() && std::ranges::adjacent_find(matrix.row_runs, is_gap) == matrix.row_runs.end();
}

/// A row in its stored format. `scratch` holds it if its columns had to move.
std::span<const byte> input_row(const piece& work, std::int64_t row, std::vector<byte>& scratch) {
  const std::size_t size = bytes_of(work.from.format, work.from.columns());
  if (work.scattered == nullptr) return {work.from.row(row), size};
  const auto& [runs, column_order, read_row] = *work.scattered;
  if (read_row) {
    scratch.resize(size);
    read_row(row, scratch.data());
    return scratch;
  }
  const std::int64_t run_rows = work.from.rows() / std::ssize(runs);
  const byte* start = runs[row / run_rows] + row % run_rows * size;
  if (column_order.empty()) return {start, size};

  const std::size_t part = size / column_order.size();
  scratch.resize(size);
  for (std::size_t index = 0; index < column_order.size(); ++index)
    std::memcpy(&scratch[index * part], start + column_order[index] * part, part);
  return scratch;
}

format_id converted_format(std::string_view name, const stored_tensor& tensor, std::optional<format_id> wanted) {
  if (!wanted || !is_float(tensor.format) || tensor.rows() <= 1 || tensor.columns() % encoded_block_values != 0)
    return tensor.format;
  // These are small, and results are sensitive to them.
  for (const char* kept : {"ffn_gate_inp", "ssm_conv1d", ".bias", "position_embd", "token_types", "_fn.", "_ape."})
    if (name.find(kept) != std::string_view::npos) return tensor.format;
  // Q8_0 is as small as FP8 and more exact, so it takes whatever FP8 tensor cores would not.
  const bool suits_fp8 = tensor.columns() % formats::fp8::block_values == 0 && name.starts_with("blk.");
  return *wanted == format_id::fp8 && !suits_fp8 ? format_id::q8_0 : *wanted;
}

bool convert(const piece& work) {
  const std::size_t row_bytes = bytes_of(work.format, work.from.columns());
  std::vector<byte> scratch;
  std::vector<float> values(work.format != work.from.format ? work.from.columns() : 0);
  for (std::int64_t row = work.first_row; row < work.end_row; ++row) {
    const std::span<const byte> from = input_row(work, row, scratch);
    byte* to = work.to + static_cast<std::size_t>(row) * row_bytes;
    if (work.format == work.from.format) {
      std::memcpy(to, from.data(), row_bytes);
    } else {
      widen_floats(work.from.format, from.data(), values);
      if (!find_encoder(work.format)(values, to)) return false;
    }
  }
  return true;
}

/// Points each matrix that changes at new memory, and returns the work that fills it.
std::vector<piece> plan_pieces(checkpoint& model, const scattered_matrices& scattered, const open_options& options) {
  std::vector<piece> pieces;
  for (auto& [name, tensor] : model.tensors) {
    const auto found = scattered.find(name);
    const scattered_matrix* source = found == scattered.end() ? nullptr : &found->second;
    const std::size_t stored_size = bytes_of(tensor.format, tensor.columns() * tensor.rows());
    if (source != nullptr && !source->column_order.empty())
      require(tensor.columns() / std::ssize(source->column_order) % find_format(tensor.format)->block_values == 0,
              error_kind::bad_file, model.source, ": the heads of ", in_quotes(name), " are not whole blocks of ",
              find_format(tensor.format)->name);
    if (source != nullptr && lies_in_order(*source, stored_size)) {
      tensor.bytes = {source->row_runs.front(), stored_size};
      source = nullptr;
    }
    const format_id format = converted_format(name, tensor, options.quantize);
    if (stored_size == 0 || (format == tensor.format && source == nullptr)) continue;

    // Left uninitialised, so that the workers share the page faults.
    const std::size_t size = bytes_of(format, tensor.columns() * tensor.rows());
    const std::shared_ptr<byte[]> converted = std::make_unique_for_overwrite<byte[]>(size);
    model.storage.push_back(converted);

    const auto step = static_cast<std::int64_t>(piece_bytes / bytes_of(tensor.format, tensor.columns())) + 1;
    for (std::int64_t row = 0; row < tensor.rows(); row += step)
      pieces.push_back({name, tensor, source, format, converted.get(), row, std::min(row + step, tensor.rows())});
    tensor = {format, tensor.extents, {converted.get(), size}};
  }
  return pieces;
}

/// Returns a piece that could not be quantised, or null.
const piece* run_pieces(const std::vector<piece>& pieces, const progress_callback& progress) {
  std::size_t total = 0;
  for (const piece& work : pieces) total += work.input_bytes();

  std::atomic<std::size_t> next = 0;
  std::atomic<std::size_t> done = 0;
  std::atomic<const piece*> failed = nullptr;
  const auto run_one = [&] {
    const std::size_t index = next++;
    if (index >= pieces.size() || failed != nullptr) return false;
    if (!convert(pieces[index])) failed = &pieces[index];
    done += pieces[index].input_bytes();
    return true;
  };

  std::atomic_flag has_thrown;
  std::exception_ptr cancellation;
  auto work = [&](int thread) {
    try {
      do {
        if (const std::size_t so_far = done; thread == 0 && progress && so_far < total) progress(so_far, total);
      } while (run_one());
    } catch (...) {
      next = pieces.size();
      if (!has_thrown.test_and_set()) cancellation = std::current_exception();
    }
  };
  thread_pool(static_cast<int>(std::min<std::size_t>(usable_cores(), pieces.size()))).run(work);
  if (cancellation) std::rethrow_exception(cancellation);
  if (progress && failed == nullptr) progress(total, total);
  return failed;
}

}  // namespace

void convert_matrices(checkpoint& model, const scattered_matrices& scattered, const open_options& options) {
  const std::vector<piece> pieces = plan_pieces(model, scattered, options);
  if (pieces.empty()) return;
  if (const piece* failed = run_pieces(pieces, options.progress))
    fail(error_kind::bad_file, model.source, ": tensor ", in_quotes(failed->name),
         " holds a value that is not finite, or too large for ", find_format(failed->format)->name);
  model.metadata.erase("general.file_type");
}

}  // namespace tgraph::detail
