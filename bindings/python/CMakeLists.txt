find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(tgraph_python NB_SUPPRESS_WARNINGS module.cpp shared_model.cpp tapped_architectures.cpp)
target_include_directories(tgraph_python PRIVATE .. ${PROJECT_SOURCE_DIR}/src ${PROJECT_BINARY_DIR}/stock)
target_link_libraries(tgraph_python PRIVATE tgraph::command tgraph::models tgraph::grammar)
if(TGRAPH_BUILD_HUB)
  target_link_libraries(tgraph_python PRIVATE tgraph::hub)
  target_compile_definitions(tgraph_python PRIVATE TGRAPH_WITH_HUB)
endif()
target_link_options(tgraph_python PRIVATE LINKER:--exclude-libs,ALL) # Other modules have their own CUDA and XGrammar.
tgraph_set_up_target(tgraph_python)
set_property(GLOBAL APPEND PROPERTY tgraph_programs tgraph_python)
install(TARGETS tgraph_python LIBRARY DESTINATION tgraph COMPONENT python)

# The build folder has the whole package too, for the tests.
set_target_properties(tgraph_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python/tgraph)
file(COPY tgraph DESTINATION ${PROJECT_BINARY_DIR}/python)
file(GLOB sources tgraph/*.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sources})
