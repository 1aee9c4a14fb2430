# All but `main` is a library, so that a program can have the command with architectures of its own.
tgraph_glob(sources .)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(tgraph_subcommands STATIC ${sources})
add_library(tgraph::command ALIAS tgraph_subcommands)
set_target_properties(tgraph_subcommands PROPERTIES EXPORT_NAME command OUTPUT_NAME tgraph_command OPTIMIZE_DEPENDENCIES ON)
set_property(GLOBAL APPEND PROPERTY tgraph_libraries tgraph_subcommands)
target_link_libraries(tgraph_subcommands PUBLIC tgraph::runtime tgraph::text PRIVATE $<BUILD_INTERFACE:CLI11::CLI11>)
target_compile_definitions(tgraph_subcommands PRIVATE TGRAPH_VERSION="${PROJECT_VERSION}")
tgraph_set_up_target(tgraph_subcommands)
tgraph_join_sources(tgraph_subcommands)
# CLI11 is slow to compile, and slower to optimise.
set_source_files_properties(arguments.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O0)

tgraph_add_program(tgraph_command SOURCES main.cpp LINK tgraph::command tgraph::models)
set_target_properties(tgraph_command PROPERTIES OUTPUT_NAME tgraph)
if(TGRAPH_INSTALL)
  install(TARGETS tgraph_command)
endif()
