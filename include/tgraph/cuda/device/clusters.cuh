#pragma once

#include <tgraph/cuda/device/async_copies.cuh>
#include <tgraph/cuda/device/wgmma.cuh>

// Blocks that run together and reach each other's shared memory. The host forms clusters only where there is wgmma.
namespace tgraph::gpu::detail {

/// Every thread of every block.
TGRAPH_DEVICE void sync_cluster() { TGRAPH_GROUP_ASM("barrier.cluster.arrive; barrier.cluster.wait;" :: : "memory"); }

/// At the barrier that lies in the same place in a block of the cluster.
TGRAPH_DEVICE void arrive_in_block([[maybe_unused]] mbarrier barrier, [[maybe_unused]] int rank) {
  TGRAPH_GROUP_ASM(
      "{.reg .b32 there; mapa.shared::cluster.u32 there, %0, %1; "
      "mbarrier.arrive.shared::cluster.b64 _, [there];}" ::"r"(barrier.address),
      "r"(rank) : "memory");
}

/// A thread copies to the same place in both blocks of a pair. Each block's barrier must expect the bytes.
TGRAPH_DEVICE void copy_to_pair([[maybe_unused]] byte* to, [[maybe_unused]] const byte* from,
                                [[maybe_unused]] word bytes, [[maybe_unused]] mbarrier done) {
  TGRAPH_GROUP_ASM(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
      "[%0], [%1], %2, [%3], %4;" ::"r"(shared_address(to)),
      "l"(from), "r"(bytes), "r"(done.address), "h"(std::uint16_t{3}) : "memory");
}

}  // namespace tgraph::gpu::detail
