tgraph_glob(sources cli)
tgraph_add_program(tgraph_command SOURCES ${sources} LINK tgraph::models tgraph::text CLI11::CLI11)
set_target_properties(tgraph_command PROPERTIES OUTPUT_NAME tgraph)
target_compile_definitions(tgraph_command PRIVATE TGRAPH_VERSION="${PROJECT_VERSION}")
install(TARGETS tgraph_command)

tgraph_glob(examples .)
foreach(source IN LISTS examples)
  cmake_path(GET source STEM name)
  if(name STREQUAL "parallel_layer") # It brings its own model, so it needs no stock one.
    tgraph_add_program(${name} SOURCES ${source} LINK tgraph::runtime)
  else()
    tgraph_add_program(${name} SOURCES ${source} LINK tgraph::models tgraph::text)
  endif()
endforeach()

if(TARGET parallel_layer)
  add_test(NAME "example: parallel_layer" COMMAND parallel_layer)
  set_tests_properties("example: parallel_layer" PROPERTIES LABELS examples)
  if(TGRAPH_CUDA)
    # A source file has one language in a folder, so nvcc gets the same code under another name.
    file(CONFIGURE OUTPUT parallel_layer.cu CONTENT "#include \"${CMAKE_CURRENT_SOURCE_DIR}/parallel_layer.cpp\"\n")
    tgraph_add_program(parallel_layer_cuda SOURCES ${CMAKE_CURRENT_BINARY_DIR}/parallel_layer.cu LINK tgraph::runtime)
    add_test(NAME "example: parallel_layer_cuda" COMMAND parallel_layer_cuda)
    set_tests_properties("example: parallel_layer_cuda" PROPERTIES SKIP_RETURN_CODE 77 LABELS "examples;cuda"
                                                                   RESOURCE_LOCK gpu)
  endif()
endif()
