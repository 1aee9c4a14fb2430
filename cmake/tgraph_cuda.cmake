# Decides whether to build for CUDA and for which GPUs, and finds the toolkit.

set(oldest_toolkit 12.4) # For C++20 and CCCL's CMake package. Debian 12's own toolkit is older.

execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader OUTPUT_VARIABLE gpus ERROR_QUIET)
string(REGEX MATCHALL "(^|\n)([89]|[1-9][0-9])\\.[0-9]" gpus "${gpus}")
if(NOT "${CMAKE_CUDA_ARCHITECTURES}" STREQUAL "" OR DEFINED ENV{CUDAARCHS}) # OFF leaves them to the flags.
  set(has_architectures ON)
endif()

option(TGRAPH_CUDA_NEEDS_GPU "Leave CUDA out by default if this machine has no GPU that could run it" OFF)
if(NOT DEFINED TGRAPH_CUDA AND TGRAPH_CUDA_NEEDS_GPU AND NOT gpus AND NOT has_architectures)
  message(STATUS "tgraph: no supported GPU was found. To build for one anyway, add -DTGRAPH_CUDA=ON.")
  set(TGRAPH_CUDA OFF) # Not cached, so that another preset decides for itself.
endif()

if(NOT DEFINED TGRAPH_CUDA AND NOT TGRAPH_SANITIZE)
  # The toolkit's installer does not put nvcc on the PATH.
  find_program(TGRAPH_NVCC NAMES ${CMAKE_CUDA_COMPILER} $ENV{CUDACXX} nvcc
               HINTS ${CUDAToolkit_ROOT} ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
  if(TGRAPH_NVCC)
    execute_process(COMMAND ${TGRAPH_NVCC} --version OUTPUT_VARIABLE banner ERROR_QUIET)
  endif()
  if(TGRAPH_NVCC AND banner MATCHES "release ([0-9.]+)" AND CMAKE_MATCH_1 VERSION_LESS oldest_toolkit)
    message(WARNING "${TGRAPH_NVCC} is from CUDA ${CMAKE_MATCH_1}, but tgraph needs ${oldest_toolkit} or later "
                    "to use a GPU. Set CUDACXX to a newer nvcc, and delete the build folder.")
  elseif(TGRAPH_NVCC)
    set(found_nvcc ON)
    if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
      set(CMAKE_CUDA_COMPILER ${TGRAPH_NVCC} CACHE FILEPATH "The CUDA compiler")
    endif()
  endif()
endif()
option(TGRAPH_CUDA "Build the CUDA back end; on if nvcc is found" ${found_nvcc})
set(TGRAPH_FALLBACK_ARCHITECTURES "80;86-real;89-real;90a-real;100-real;120-real"
    CACHE STRING "The default of CMAKE_CUDA_ARCHITECTURES on a machine without a supported GPU")
if(NOT TGRAPH_CUDA)
  message(STATUS "tgraph: building for the CPU only")
  return()
endif()
if(TGRAPH_SANITIZE)
  message(FATAL_ERROR "TGRAPH_SANITIZE needs -DTGRAPH_CUDA=OFF. For kernels, use compute-sanitizer.")
endif()

# "native" would be an error without a GPU, and would leave out Hopper's own instructions.
if(NOT has_architectures)
  list(TRANSFORM gpus REPLACE "[.\n]" "")
  list(TRANSFORM gpus REPLACE "^90$" "90a")
  list(TRANSFORM gpus APPEND "-real")
  list(REMOVE_DUPLICATES gpus)
  if(NOT gpus)
    set(gpus ${TGRAPH_FALLBACK_ARCHITECTURES})
  endif()
  set(CMAKE_CUDA_ARCHITECTURES ${gpus} CACHE STRING "The GPUs to compile for" FORCE)
endif()

enable_language(CUDA)
find_package(CUDAToolkit ${oldest_toolkit} REQUIRED)
# FindCUDAToolkit misses CUDA 13's include/cccl.
find_package(CCCL CONFIG REQUIRED HINTS ${CUDAToolkit_LIBRARY_DIR}/cmake)
message(STATUS "tgraph: building for the CPU and for CUDA architectures ${CMAKE_CUDA_ARCHITECTURES}")
