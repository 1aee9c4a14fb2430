#pragma once

#include <tgraph/backend/backend.hpp>
#include <tgraph/cache/sequence_table.hpp>

#include <span>
#include <vector>

namespace tgraph::detail {

/// One step's rows, and what is to become of its logits. It allocates only when constructed.
class step_builder {
 public:
  explicit step_builder(const model_info& info) : plans_(info.logit_rows), outcomes_(info.logit_rows) {
    rows_.reserve(info.batch);
    outputs_.reserve(info.logit_rows);
  }

  void clear() {
    rows_.clear();
    outputs_.clear();
  }

  /// Adds a sequence's next tokens, which then count as cached. Returns their rows.
  std::span<step_row> add(sequence_table& table, int slot, int count) {
    table.take_cells(slot, count);
    return add_cached(table, slot, count);
  }

  /// Likewise for its last tokens, once more.
  std::span<step_row> add_cached(const sequence_table& table, int slot, int count) {
    for (int i = 0; i < count; ++i) {
      step_row& row = rows_.emplace_back(table.row(slot, table.cached(slot) - count + i));
      row.earlier = i;
      row.later = count - 1 - i;
      table.look_up(slot, row.index, rows() - 1);
    }
    return std::span(rows_).last(count);
  }

  /// Asks for the logits of a row after all that were asked for so far. Returns the plan, to be filled if it is
  /// sampled.
  sample_plan& add_output(const step_row& row) {
    outputs_.push_back(static_cast<int>(&row - rows_.data()));
    return plans_[outputs_.size() - 1];
  }

  int rows() const { return static_cast<int>(rows_.size()); }
  int outputs() const { return static_cast<int>(outputs_.size()); }
  const step_row& output_row(int output) const { return rows_[outputs_[output]]; }

  detail::step step() const { return {rows_, outputs_}; }
  std::span<sample_plan> plans() { return std::span(plans_).first(outputs_.size()); }
  std::span<outcome> outcomes() { return std::span(outcomes_).first(outputs_.size()); }

 private:
  std::vector<step_row> rows_;
  std::vector<int> outputs_;
  std::vector<sample_plan> plans_;
  std::vector<outcome> outcomes_;
};

}  // namespace tgraph::detail
