#pragma once

#include <tgraph/plan/program.hpp>

#include <cstddef>
#include <span>
#include <vector>

namespace tgraph::detail {

/// Where each activation lives in the work space. It is made after fusion, so a fused value takes no room and no
/// stage writes over what it reads. Results for the host are elsewhere.
struct memory_plan {
  enum policy { reuse, never_reuse };

  std::vector<std::size_t> offsets;  ///< Bytes, for each buffer, or `absent`.
  std::size_t bytes = 0;

  /// Rows are padded for 16-byte loads.
  static int token_stride(int size) { return round_up(size, 4); }

  memory_plan(const bound_model& model, std::span<const stage> stages, int tokens, policy buffers)
      : offsets(model.buffer_sizes.size(), absent) {
    std::vector<std::size_t> last_reader(offsets.size());
    for (std::size_t index = 0; index < stages.size(); ++index)
      for (const int input : stages[index].node->inputs)
        if (const int buffer = stages[index].section->values[input].buffer; buffer != none) last_reader[buffer] = index;

    std::vector<extent> taken;
    for (std::size_t index = 0; index < stages.size(); ++index) {
      const stage& current = stages[index];
      const std::size_t rows = current.is_in_head() ? lesser(tokens, most_outputs) : tokens;
      for (const int output : current.node->outputs) {
        const int buffer = current.section->values[output].buffer;
        if (buffer == none || model.is_result(buffer)) continue;
        const std::size_t size = round_up(rows * token_stride(model.buffer_sizes[buffer]) * sizeof(float), 128);
        offsets[buffer] = buffers == reuse ? first_fit(taken, size, index) : bytes;
        if (buffers == reuse)
          taken.push_back({offsets[buffer], offsets[buffer] + size, greater(index, last_reader[buffer])});
        bytes = greater(bytes, offsets[buffer] + size);
      }
    }
  }

 private:
  struct extent {
    std::size_t begin;
    std::size_t end;
    std::size_t last_stage;
  };

  static std::size_t first_fit(std::vector<extent>& taken, std::size_t size, std::size_t stage) {
    std::erase_if(taken, [stage](const extent& each) { return each.last_stage < stage; });
    std::size_t offset = 0;
    for (bool has_moved = true; has_moved;) {
      has_moved = false;
      for (const extent& other : taken) {
        if (offset >= other.end || other.begin >= offset + size) continue;
        offset = other.end;
        has_moved = true;
      }
    }
    return offset;
  }
};

}  // namespace tgraph::detail
