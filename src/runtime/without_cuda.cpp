#include <tgraph/runtime/gpu_obstacle.hpp>

#include <unistd.h>

#ifndef TGRAPH_WITH_CUDA
std::string tgraph::gpu_obstacle() {
  const bool has_driver = access("/dev/nvidiactl", F_OK) == 0;
  return has_driver ? "this program was built without CUDA; install the CUDA Toolkit and build it again" : "";
}
#endif
