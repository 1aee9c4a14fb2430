// The conversions before a long matmul, which are the same for every model.
#include <tgraph/cuda/experts/expert_sort.cuh>
#include <tgraph/cuda/matmul/direct/conversion.cuh>
#include <tgraph/cuda/matmul/direct/halved_results.cuh>

namespace tgraph::gpu::detail {

template void prepare_matmul_input(const projection_core&, const matmul_input&, int, const launcher&);
template void prepare_matmul_input(const projection_core&, const sorted_input&, int, const launcher&);
template void convert_weights<>(const projection_core&, const expert_stack&, byte*, const launcher&);
template void launch_settling<>(const halved_results&, int, const launcher&);

}  // namespace tgraph::gpu::detail
