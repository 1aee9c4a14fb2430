tgraph_declare_library(c SHARED c_api.cpp)
target_include_directories(tgraph_c PRIVATE .. PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                      $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(tgraph_c PRIVATE tgraph::models tgraph::grammar)
target_link_options(tgraph_c PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(tgraph_c PROPERTIES OUTPUT_NAME tgraph SOVERSION 0 LINKER_LANGUAGE CXX
                                          LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
tgraph_set_up_target(tgraph_c)
tgraph_bring_webgpu(tgraph_c tgraph)
