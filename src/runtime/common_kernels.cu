#include <tgraph/runtime/kernel_set.cuh>

namespace tgraph::gpu::detail {

stage_launch common_kernels::launch_of(int place) { return kernels_of<type_list<>>(stages{}, stages{})[place].launch; }

}  // namespace tgraph::gpu::detail
