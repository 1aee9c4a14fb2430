# tgraph::mpi and tgraph::nccl exist if their libraries are found. Nothing else links them. The installed package
# runs this too.

block()
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI QUIET COMPONENTS CXX)
  if(MPI_CXX_FOUND AND NOT TARGET tgraph::mpi)
    add_library(tgraph_mpi INTERFACE)
    add_library(tgraph::mpi ALIAS tgraph_mpi)
    target_link_libraries(tgraph_mpi INTERFACE tgraph::tgraph MPI::MPI_CXX)
  endif()
endblock()

if(TGRAPH_CUDA AND NOT TARGET tgraph::nccl)
  find_path(TGRAPH_NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(TGRAPH_NCCL_LIBRARY nccl HINTS ${CUDAToolkit_LIBRARY_DIR})
  if(TGRAPH_NCCL_INCLUDE_DIR AND TGRAPH_NCCL_LIBRARY)
    add_library(tgraph_nccl INTERFACE)
    add_library(tgraph::nccl ALIAS tgraph_nccl)
    target_include_directories(tgraph_nccl SYSTEM INTERFACE ${TGRAPH_NCCL_INCLUDE_DIR})
    target_link_libraries(tgraph_nccl INTERFACE tgraph::tgraph ${TGRAPH_NCCL_LIBRARY} CUDA::cudart_static)
  endif()
endif()
