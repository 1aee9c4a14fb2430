#include "webgpu/memory.hpp"

#include <tgraph/base/thread_pool.hpp>

#include <algorithm>

namespace tgraph::webgpu::detail {
namespace {

std::vector<owned_buffer> allocate_buffers(const device_queue& device, const schedule& step) {
  std::vector<owned_buffer> buffers;
  for (int buffer = 0; buffer < std::ssize(step.buffer_bytes); ++buffer) {
    const bool is_cache = buffer >= first_extent_buffer || buffer == step_buffer;
    require(step.buffer_bytes[buffer] <= step.adapter.largest_buffer, error_kind::out_of_memory,
            is_cache ? "a layer's cache" : "a step", " needs a buffer of ", step.buffer_bytes[buffer] >> 20,
            " MiB, but the largest that ", step.adapter.name, " allows has ", step.adapter.largest_buffer >> 20,
            is_cache ? "; use a shorter context or fewer sequences" : "; use a smaller batch");
    buffers.push_back(device.allocate(step.buffer_bytes[buffer],
                                      WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst));
  }
  return buffers;
}

std::size_t largest_result(const std::vector<std::size_t>& sizes) {
  return std::max({sizes[logits_buffer], sizes[shortlists_buffer], sizes[hidden_buffer], sizes[taps_buffer]});
}

}  // namespace

device_memory::device_memory(const device_queue& device, const schedule& step, const options& wanted)
    : device_(device), buffers_(allocate_buffers(device, step)), results_(device, largest_result(step.buffer_bytes)) {
  send(constants_buffer, std::span(step.model.constants));
  upload_weights(step, wanted);
}

void device_memory::upload_weights(const schedule& step, const options& wanted) {
  constexpr std::size_t bytes_at_once = 32 << 20;
  constexpr std::size_t most_in_flight = 256 << 20;  // The library keeps a copy of each write until it is done.
  const std::size_t total = step.report.memory.weights - step.model.constants.size();
  thread_pool threads(total < bytes_at_once ? 1 : wanted.threads > 0 ? wanted.threads : usable_cores());
  std::vector<std::uint32_t> words;
  std::size_t done = 0;
  for (const matrix_piece& piece : step.pieces) {
    const std::size_t panel_words = piece.panel_bytes() / 4;
    const int panels = piece.row_tiles() * piece.whole.experts;
    const int at_once = static_cast<int>(greater<std::size_t>(1, bytes_at_once / piece.panel_bytes()));
    for (int first = 0; first < panels; first += at_once) {
      const int count = lesser(at_once, panels - first);
      words.resize(greater(words.size(), count * panel_words));
      auto pack = [&](int thread) {
        for (int i = thread; i < count; i += threads.size())
          piece.pack_panel(step.model.matrices[piece.matrix], first + i,
                           std::span(words).subspan(i * panel_words, panel_words));
      };
      threads.run(pack);
      send(piece.buffer, std::span(words).first(count * panel_words), first * piece.panel_bytes());
      const std::size_t before = std::exchange(done, done + count * piece.panel_bytes());
      if (before / most_in_flight != done / most_in_flight || done == total) wait();
      if (wanted.progress) wanted.progress(done, total);
    }
  }
}

}  // namespace tgraph::webgpu::detail
