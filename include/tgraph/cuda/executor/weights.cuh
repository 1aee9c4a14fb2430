#pragma once

#include <tgraph/cuda/executor/body.cuh>
#include <tgraph/cuda/executor/memory.cuh>
#include <tgraph/cuda/executor/upload.cuh>
#include <tgraph/plan/operands.hpp>
#include <tgraph/runtime/model.hpp>

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

namespace tgraph::gpu::detail {

/// A model's matrices and constants on its GPU. Another model may borrow the matrices, and outlive it.
class device_weights {
 public:
  device_weights(const bound_model& model, const tgraph::model* lender, int gpu) : model_(&model), gpu_(gpu) {
    for (std::size_t i = 0; i < model.matrices.size(); ++i) {
      const stored_tensor& matrix = model.matrices[i];
      const auto* promised = model.find_borrowed(i);
      entry& added = entries_.emplace_back(promised != nullptr ? *promised : nullptr);
      if (promised == nullptr && lender != nullptr) added.copy = model_access::back_end(*lender).lend(matrix, gpu);
      added.is_own = promised == nullptr && added.copy == nullptr;
      if (!added.is_own) continue;
      own_.push_back(matrix);
      matrix_bytes_ += bytes_on_device(matrix);
    }
    require(lender == nullptr || own_.size() < entries_.size(),
            "the model of the option \"weights_from\" was not loaded from this checkpoint onto this GPU");
  }

  std::size_t bytes() const { return matrix_bytes_ + round_up(model_->constants.size(), memory_alignment); }
  std::size_t piece_bytes() const { return upload_route::piece_bytes_for(own_); }

  void allocate(const std::shared_ptr<allocator>& source, addresses& where) {
    memory_ = allocate_on_device(bytes(), source);
    byte* next = memory_.get();
    for (std::size_t i = 0; i < entries_.size(); ++i) {
      entry& each = entries_[i];
      if (each.is_own) each.copy = {memory_, std::exchange(next, next + bytes_on_device(model_->matrices[i]))};
      each.fingerprint = fingerprint_of(model_->matrices[i]);
      where.matrices.push_back(address_of(each.copy.get()));
    }
    where.constants = address_of(next);
  }

  void upload(const upload_route& route, const progress_callback& progress) const {
    check(cudaMemcpyAsync(memory_.get() + matrix_bytes_, model_->constants.data(), model_->constants.size(),
                          cudaMemcpyHostToDevice, route.stream),
          "copying weights");
    upload_matrices(own_, memory_.get(), route, progress);
  }

  /// Up to `most` bytes from the start of a matrix. Those that a step reads next follow it, unless they are borrowed.
  first_reads run_from(const byte* start, std::size_t most) const {
    const std::size_t offset = address_of(start) - address_of(memory_.get());
    return {{start}, offset < matrix_bytes_ ? lesser(most, matrix_bytes_ - offset) : 0};
  }

  /// A matrix that was rearranged is never lent, as its address says nothing once it has been freed.
  std::shared_ptr<const byte> lend(const stored_tensor& matrix, int gpu) const {
    for (std::size_t i = 0; (gpu == gpu_ || gpu == none) && i < model_->is_in_file.size(); ++i)
      if (model_->is_in_file[i] && is_same_matrix(model_->matrices[i], matrix) &&
          entries_[i].fingerprint == fingerprint_of(matrix))
        return entries_[i].copy;
    return nullptr;
  }

 private:
  struct entry {
    std::shared_ptr<const byte> copy;
    bool is_own = false;
    std::size_t fingerprint = 0;

    explicit entry(std::shared_ptr<const byte> borrowed) : copy(std::move(borrowed)) {}
  };

  /// Once a file is closed, another of the same shapes may be mapped at the same address.
  static std::size_t fingerprint_of(const stored_tensor& matrix) {
    const std::string_view all(reinterpret_cast<const char*>(matrix.bytes.data()), matrix.bytes.size());
    return std::hash<std::string_view>{}(all.substr(all.size() / 2, 1024));
  }

  const bound_model* model_;
  int gpu_;
  std::vector<entry> entries_;
  std::vector<stored_tensor> own_;
  std::size_t matrix_bytes_ = 0;  ///< Of those.
  std::shared_ptr<byte> memory_;
};

}  // namespace tgraph::gpu::detail
