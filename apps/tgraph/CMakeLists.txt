tgraph_glob(sources .)
tgraph_add_program(tgraph_command SOURCES ${sources} LINK tgraph::models tgraph::text CLI11::CLI11)
set_target_properties(tgraph_command PROPERTIES OUTPUT_NAME tgraph)
target_compile_definitions(tgraph_command PRIVATE TGRAPH_VERSION="${PROJECT_VERSION}")
tgraph_join_sources(tgraph_command)
set_source_files_properties(arguments.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON) # CLI11 makes it slow.
if(TGRAPH_INSTALL)
  install(TARGETS tgraph_command)
endif()
