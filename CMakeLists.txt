cmake_minimum_required(VERSION 3.25)
project(tgraph VERSION 0.1.0 DESCRIPTION "Language models from compile-time graphs" LANGUAGES CXX)

option(TGRAPH_BUILD_EXAMPLES "Build the tgraph command and the examples" ${PROJECT_IS_TOP_LEVEL})
option(TGRAPH_BUILD_TESTS "Build the tests, the benchmarks and the examples" ${PROJECT_IS_TOP_LEVEL})
option(TGRAPH_INSTALL "Install the libraries, their headers and a CMake package" ${PROJECT_IS_TOP_LEVEL})
option(TGRAPH_WARNINGS_AS_ERRORS "Fail on a warning in tgraph's own sources" OFF)
set(TGRAPH_ARCHITECTURES llama qwen2 qwen3 qwen3moe qwen3next qwen35 qwen35moe phi3 gemma3
    CACHE STRING "The stock models to compile")
set(TGRAPH_FORMATS "" CACHE STRING "The weight formats to compile, such as q4_k;q6_k;f32. Empty for all")
set(TGRAPH_FORMAT_HEADER "" CACHE FILEPATH "A header that defines weight formats of your own")
set(TGRAPH_SANITIZE "" CACHE STRING "Sanitizers for a CPU-only build: address,undefined, thread or fuzzer-no-link,address,undefined")

list(PREPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
if(PROJECT_IS_TOP_LEVEL)
  include(tgraph_top_level)
endif()
include(GNUInstallDirs)
include(tgraph_cuda)
include(tgraph_dependencies)
include(tgraph_targets)

tgraph_declare_library(tgraph INTERFACE)
set(bundled ${CMAKE_INSTALL_INCLUDEDIR}/tgraph/bundled)
target_include_directories(tgraph_tgraph INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                   $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_include_directories(tgraph_tgraph SYSTEM INTERFACE $<BUILD_INTERFACE:${TGRAPH_HANA_INCLUDE_DIR}>
                                                          "$<INSTALL_INTERFACE:$<INSTALL_PREFIX>/${bundled}>")
target_compile_features(tgraph_tgraph INTERFACE cxx_std_20)
target_link_libraries(tgraph_tgraph INTERFACE Threads::Threads)
include(tgraph_formats)

if(TGRAPH_CUDA)
  tgraph_declare_library(cuda INTERFACE)
  target_link_libraries(tgraph_cuda INTERFACE tgraph::tgraph CUDA::cudart_static CCCL::CCCL)
  if(CMAKE_VERSION VERSION_LESS 3.25.2) # It rejects cuda_std_20.
    target_compile_options(tgraph_cuda INTERFACE $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>)
  else()
    target_compile_features(tgraph_cuda INTERFACE cuda_std_20)
  endif()
endif()

include(tgraph_communicators)

# The libraries that take longest to compile come first.
set(model_files stock ${TGRAPH_ARCHITECTURES})
if(TGRAPH_ARCHITECTURES MATCHES "moe|qwen3next")
  list(APPEND model_files expert)
endif()
if(TGRAPH_ARCHITECTURES MATCHES "qwen35|qwen3next")
  list(APPEND model_files hybrid)
endif()
# A step kernel is most of an architecture's compile time, so those that have the same one share a file.
tgraph_add_library(models PUBLIC tgraph::io tgraph::runtime ONLY ${model_files}
                   JOIN "llama|llama_with_factors|phi3|qwen2" "[a-z0-9]+_nextn" "qwen35moe|qwen3next")
list(JOIN TGRAPH_ARCHITECTURES ", " architecture_names)
set_source_files_properties(src/models/stock.cpp PROPERTIES
                            COMPILE_DEFINITIONS TGRAPH_ARCHITECTURES="${architecture_names}")

tgraph_add_library(runtime)
target_compile_definitions(tgraph_runtime PUBLIC TGRAPH_WITH_RUNTIME)
set_source_files_properties(src/runtime/host.cpp PROPERTIES COMPILE_DEFINITIONS TGRAPH_BUILDING_RUNTIME)
if(TGRAPH_SANITIZE) # The presets hardly optimise, as that takes longer than the tests. But these are the inner loops.
  target_compile_options(tgraph_runtime PRIVATE -O1)
endif()

set(json $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
set(utf8proc $<BUILD_INTERFACE:utf8proc> $<INSTALL_INTERFACE:tgraph::utf8proc>)
tgraph_add_library(io PRIVATE ${json})
tgraph_add_library(jinja PRIVATE ${json} ${utf8proc})
target_include_directories(tgraph_jinja INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>) # It has no public header.
tgraph_add_library(text PUBLIC tgraph::io
                   PRIVATE tgraph::jinja ${json} ${utf8proc}
                           $<BUILD_INTERFACE:pcre2-8-static> $<INSTALL_INTERFACE:tgraph::pcre2>)

if(TGRAPH_BUILD_TESTS)
  enable_testing()
endif()
if(TGRAPH_BUILD_EXAMPLES OR TGRAPH_BUILD_TESTS)
  add_subdirectory(apps/tgraph)
  add_subdirectory(examples)
endif()
if(TGRAPH_BUILD_TESTS)
  add_subdirectory(tests)
endif()
if(TGRAPH_BUILD_TESTS AND NOT TGRAPH_SANITIZE)
  tgraph_glob(benchmarks benchmarks)
  foreach(source IN LISTS benchmarks)
    cmake_path(GET source STEM name)
    tgraph_add_program(${name} SOURCES ${source} LINK tgraph::models)
    target_include_directories(${name} PRIVATE tests) # For synthetic models.
  endforeach()
  if(TGRAPH_CUDA)
    target_link_libraries(long_run PRIVATE CUDA::cudart_static)
    target_compile_definitions(long_run PRIVATE TGRAPH_WITH_CUDA)
  endif()
endif()
if(TGRAPH_SANITIZE MATCHES "fuzzer")
  add_subdirectory(tests/fuzz)
endif()
if(TGRAPH_INSTALL)
  include(tgraph_install)
endif()
if(PROJECT_IS_TOP_LEVEL)
  include(tgraph_workflows)
endif()
