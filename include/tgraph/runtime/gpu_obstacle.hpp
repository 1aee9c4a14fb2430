#pragma once

#include <string>

namespace tgraph {

/// Why `device::automatic` would choose the CPU although this machine has an NVIDIA GPU. Otherwise it is empty.
/// It is in tgraph::runtime.
std::string gpu_obstacle();

}  // namespace tgraph
