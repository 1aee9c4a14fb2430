#include "support/cases/arrays.hpp"

#include <tgraph/arrays.cuh>
#include <tgraph/cuda/executor/current_gpu.cuh>
#include <tgraph/cuda/executor/memory/allocation.cuh>

using namespace tgraph;
using namespace tgraph::testing;
using gpu::detail::check;

namespace {

struct on_gpu {
  arrays::on_stream where;
  std::vector<gpu::detail::owned_bytes> owned;

  on_gpu() {
    if (int count = 0; cudaGetDeviceCount(&count) != cudaSuccess || count == 0) SKIP("there is no usable GPU");
  }

  template <class T> T* allocate(std::size_t count) {
    return reinterpret_cast<T*>(owned.emplace_back(gpu::detail::allocate_on_device(count * sizeof(T))).get());
  }

  template <class T> T* put(const T* values, std::size_t count) {
    T* to = allocate<T>(count);
    check(cudaMemcpy(to, values, count * sizeof(T), cudaMemcpyHostToDevice), "copying");
    return to;
  }
  template <class T> std::vector<T> get(view<T> x) const {
    std::vector<T> values(x.extents.product());
    check(cudaMemcpy(values.data(), x.data, values.size() * sizeof(T), cudaMemcpyDeviceToHost), "copying");
    return values;
  }
};

}  // namespace

TEST_CASE("rope on arrays conforms") { rope_conforms<on_gpu>(); }
TEST_CASE("scale and dequantize conform") { scale_and_dequantize_conform<on_gpu>(); }
TEST_CASE("attention on arrays conforms") { attention_conforms<on_gpu>(); }
TEST_CASE("rope takes strided views and leaves the tail") { rope_takes_strided_views<on_gpu>(); }
TEST_CASE("copies follow any strides") { copies_follow_any_strides<on_gpu>(); }
TEST_CASE("ops on arrays match worked examples") { array_ops_match_worked_examples<on_gpu>(); }

TEST_CASE("ops on arrays reach past 2^31 elements") {
  on_gpu device;
  constexpr std::int64_t rows = (1 << 19) + 3;
  if (gpu::detail::current_gpu().free_bytes < std::size_t{5} << 30) SKIP("the GPU has too little memory");
  const view y(device.allocate<float16>(4096 * rows), {4096, rows});
  arrays::map<ops::copy>(device.where, y, 3);
  arrays::map<ops::scale>(device.where, y.slice(0, 1, 4095), y.slice(0, 1, 4095), 2, 1);
  row wanted(4096, 7);
  wanted[0] = 3;
  CHECK(as_doubles(device.get(y.slice(1, rows - 1, 1))) == wanted);
}
