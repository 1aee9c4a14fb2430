# Expands the list of architectures into sources. Sets `stock_sources` for tgraph::models, and `stock_folder_source`
# for tgraph::io.

macro(tgraph_stock name header)
  cmake_parse_arguments(stock_${name} "" "JOINS;DRAFTS" BORROWS ${ARGN})
  set(stock_${name}_include "#include <tgraph/models/${header}>\n")
  if(NOT stock_${name}_JOINS)
    set(stock_${name}_JOINS ${name})
  endif()
  list(APPEND stock_names ${name})
endmacro()

function(tgraph_write_source result name content)
  set(path ${PROJECT_BINARY_DIR}/stock/${name})
  file(CONFIGURE OUTPUT ${path} CONTENT "// Written from tgraph_architectures.cmake.\n@content@" @ONLY)
  set(${result} ${${result}} ${path} PARENT_SCOPE)
endfunction()

# Sets `result` to a type_list of the named architectures.
function(tgraph_type_list result)
  list(TRANSFORM ARGN PREPEND models::)
  list(JOIN ARGN ", " types)
  set(${result} "type_list<${types}>" PARENT_SCOPE)
endfunction()

block(PROPAGATE stock_sources stock_folder_source)
  include(tgraph_architectures)
  set(TGRAPH_ARCHITECTURES "" CACHE STRING "The stock models to compile, such as llama;qwen3. Empty for all")
  set(built ${stock_names})
  if(TGRAPH_ARCHITECTURES)
    set(built ${TGRAPH_ARCHITECTURES})
  endif()

  # Folders of every stock architecture can be read, whichever are compiled.
  foreach(name IN LISTS stock_names)
    list(APPEND includes ${stock_${name}_include})
    string(APPEND folders "models::${name}::hugging_face, ")
  endforeach()
  list(REMOVE_DUPLICATES includes)
  list(JOIN includes "" includes)
  tgraph_write_source(stock_folder_source folder_formats.cpp "${includes}#include \"io/translation/translation.hpp\"
std::vector<std::span<const tgraph::folder_format>> tgraph::detail::stock_folder_formats() { return {${folders}}; }\n")

  # A head that drafts from another group than its trunk borrows from that.
  foreach(name IN LISTS built)
    if(NOT name IN_LIST stock_names)
      message(FATAL_ERROR "TGRAPH_ARCHITECTURES has ${name}, which is not one of ${stock_names}")
    endif()
    list(APPEND groups ${stock_${name}_JOINS})
    list(APPEND members_of_${stock_${name}_JOINS} ${name})
    if(stock_${name}_DRAFTS)
      set(group ${stock_${name}_DRAFTS})
      list(APPEND groups ${group})
      list(APPEND members_of_${group} nextn<models::${name}>)
      if(NOT group STREQUAL stock_${name}_JOINS)
        list(APPEND stock_${group}_BORROWS ${name})
      endif()
    endif()
  endforeach()
  list(REMOVE_DUPLICATES groups)

  foreach(group IN LISTS groups)
    set(lenders "")
    foreach(lender IN LISTS stock_${group}_BORROWS)
      if(lender IN_LIST built)
        list(APPEND lenders ${lender})
      endif()
    endforeach()
    tgraph_type_list(lenders ${lenders})
    tgraph_type_list(members ${members_of_${group}})
    set(on_host "#include \"models/host_code.hpp\"\nusing namespace tgraph;\n")
    set(on_gpu "#include \"models/gpu_code.cuh\"\nusing namespace tgraph;\n")
    # The step kernel takes half of a group's compile time, so it has a file and a core of its own.
    list(GET members_of_${group} 0 first)
    if(TGRAPH_CUDA)
      tgraph_write_source(step_sources ${group}_step.cu "${on_gpu}template <> gpu::detail::step_kernel \
gpu::detail::stock_step_kernel<models::${first}>() { return compile_step_kernel<models::${first}>(); }\n")
    endif()
    foreach(name IN LISTS members_of_${group})
      set(type models::${name})
      set(drafter void)
      if(NOT name MATCHES "^nextn<" AND stock_${name}_DRAFTS)
        set(drafter models::nextn<${type}>)
      endif()
      string(APPEND entries "template <> struct stock_entry<${type}> {
  using group = ${members};\n  using lenders = ${lenders};\n  using drafter = ${drafter};\n};\n")
      string(APPEND on_host "template detail::architecture_code detail::stock_host_code<${type}>();\n")
      string(APPEND on_gpu "template detail::entry_points detail::stock_gpu_code<${type}>();
template <> gpu::detail::stage_launch gpu::detail::stock_launch<${type}>(int place) { return lend_kernels<${type}>(place); }\n")
    endforeach()
    tgraph_write_source(stock_sources ${group}.cpp "${on_host}")
    if(TGRAPH_CUDA)
      tgraph_write_source(stock_sources ${group}.cu "${on_gpu}")
    endif()
  endforeach()

  list(PREPEND stock_sources ${step_sources})

  tgraph_type_list(all ${built})
  foreach(option CUDA BUILD_WEBGPU)
    set(has_${option} false)
    if(TGRAPH_${option})
      set(has_${option} true)
    endif()
  endforeach()
  tgraph_write_source(stock_sources stock_list.hpp "#pragma once
${includes}#include <tgraph/models/nextn.hpp>
#include \"models/stock_entry.hpp\"
namespace tgraph::detail {
using stock_list = ${all};
inline constexpr bool has_stock_gpu_code = ${has_CUDA};
inline constexpr bool has_stock_webgpu_code = ${has_BUILD_WEBGPU};
${entries}}\n")
endblock()
