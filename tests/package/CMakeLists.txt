# A project outside tgraph, which gets it in the way that METHOD names.
cmake_minimum_required(VERSION 3.25)
project(outside LANGUAGES CXX)

if(METHOD STREQUAL "find_package")
  find_package(tgraph 0.1 REQUIRED)
elseif(METHOD STREQUAL "add_subdirectory")
  add_subdirectory(${SOURCE} _deps/tgraph-build)
else()
  include(FetchContent)
  FetchContent_Declare(tgraph GIT_REPOSITORY ${REPOSITORY} GIT_TAG main)
  FetchContent_MakeAvailable(tgraph)
endif()

add_compile_options(-Wall -Wextra -Wpedantic -Werror)

add_executable(chat chat.cpp)
target_link_libraries(chat PRIVATE tgraph::models tgraph::text)

add_library(plug_in SHARED chat.cpp)
target_link_libraries(plug_in PRIVATE tgraph::models tgraph::text)

add_executable(parallel_layer parallel_layer.cpp)
target_link_libraries(parallel_layer PRIVATE tgraph::runtime)
