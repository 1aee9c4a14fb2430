#pragma once

#include <tgraph/cuda/executor/memory/allocation.cuh>
#include <tgraph/cuda/executor/memory/half_range.cuh>
#include <tgraph/cuda/executor/record.hpp>
#include <tgraph/plan/options.hpp>

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

namespace tgraph::gpu::detail {

/// A model's matrices and constants, on its GPU or in pinned memory. Another model may borrow the matrices, and outlive
/// it.
class device_weights {
 public:
  device_weights(const bound_model& model, const weights_layout& layout, int gpu)
      : model_(&model), layout_(&layout), gpu_(gpu) {}

  void allocate(const std::shared_ptr<allocator>& source, buffer_table& buffers) {
    memory_ = allocate_on_device(layout_->bytes, source);
    in_host_ = allocate_pinned(layout_->in_host.bytes, source);
    for (const stored_tensor& matrix : model_->matrices) entries_.push_back({{}, fingerprint_of(matrix)});
    for (const auto& [place, copy] : model_->borrowed) entries_[place].copy = copy;
    lay_out(layout_->on_device, memory_);
    lay_out(layout_->in_host, in_host_);
    for (int i = 0; i < std::ssize(entries_); ++i) buffers.place(first_matrix_buffer + i, entries_[i].copy.data.get());
    buffers.place(constants_buffer, memory_.get() + layout_->on_device.bytes);
  }

  /// Tells `buffers` the matrices' units.
  void upload(const upload_route& route, const progress_callback& progress, buffer_table& buffers) {
    std::size_t done = 0;
    std::size_t total = 0;
    for (const matrix_run* run : {&layout_->on_device, &layout_->in_host})
      for (const stored_tensor& matrix : run->matrices) total += matrix.bytes.size();
    const auto count = [&](std::size_t bytes) {
      if (progress) progress(done += bytes, total);
    };
    upload_matrices(layout_->on_device.matrices, memory_.get(), route, count);
    if (in_host_) upload_matrices(layout_->in_host.matrices, in_host_.get(), route, count);

    for (const matrix_run* run : {&layout_->on_device, &layout_->in_host})
      for (const std::size_t place : run->places) {
        matrix_copy& own = entries_[place].copy;
        own.unit = fit_to_halves(model_->matrices[place], const_cast<byte*>(own.data.get()), route);
      }
    for (int i = 0; i < std::ssize(entries_); ++i) buffers.set_unit(first_matrix_buffer + i, entries_[i].copy.unit);
    upload_constants(route.stream);
  }

  /// Up to `most` bytes from the start of a matrix. Those that a step reads next follow it, unless they are borrowed.
  first_reads run_from(const byte* start, std::size_t most) const {
    const std::size_t offset = address_of(start) - address_of(memory_.get());
    return {{start}, offset < layout_->on_device.bytes ? lesser(most, layout_->on_device.bytes - offset) : 0};
  }

  /// A matrix that was rearranged is never lent, as its address says nothing once it has been freed.
  matrix_copy lend(const stored_tensor& matrix, int gpu) const {
    for (std::size_t i = 0; (gpu == gpu_ || gpu == none) && i < model_->is_in_file.size(); ++i)
      if (model_->is_in_file[i] && is_same_matrix(model_->matrices[i], matrix) &&
          entries_[i].fingerprint == fingerprint_of(matrix))
        return entries_[i].copy;
    return {};
  }

 private:
  struct entry {
    matrix_copy copy;
    std::size_t fingerprint;
  };

  /// An adapter's update joins a product that is still in its matrix's unit.
  void upload_constants(cudaStream_t stream) const {
    std::vector<byte> constants = model_->constants;
    for (const bound_adapter& each : model_->adapters)
      for (float& value : std::span(reinterpret_cast<float*>(&constants[each.b.offset]), each.b.shape.size()))
        value /= entries_[each.matrix].copy.unit;
    check(cudaMemcpyAsync(memory_.get() + layout_->on_device.bytes, constants.data(), constants.size(),
                          cudaMemcpyHostToDevice, stream),
          "copying weights");
    check(cudaStreamSynchronize(stream), "loading weights");
  }

  void lay_out(const matrix_run& run, const std::shared_ptr<byte>& memory) {
    const byte* next = memory.get();
    for (const std::size_t place : run.places)
      entries_[place].copy.data = {memory, std::exchange(next, next + bytes_on_device(model_->matrices[place]))};
  }

  /// Once a file is closed, another of the same shapes may be mapped at the same address.
  static std::size_t fingerprint_of(const stored_tensor& matrix) {
    const std::string_view all(reinterpret_cast<const char*>(matrix.bytes.data()), matrix.bytes.size());
    return std::hash<std::string_view>{}(all.substr(all.size() / 2, 1024));
  }

  const bound_model* model_;
  const weights_layout* layout_;
  int gpu_;
  std::vector<entry> entries_;
  std::shared_ptr<byte> memory_;
  std::shared_ptr<byte> in_host_;
};

}  // namespace tgraph::gpu::detail
