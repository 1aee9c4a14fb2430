# All but `main` is a library, so that a program can have the command with architectures of its own.
tgraph_glob(sources . RECURSE)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
if(NOT TGRAPH_BUILD_SERVER)
  list(FILTER sources EXCLUDE REGEX "/tgraph/(\\./)?server/")
endif()
add_library(tgraph_subcommands STATIC ${sources})
add_library(tgraph::command ALIAS tgraph_subcommands)
set_target_properties(tgraph_subcommands PROPERTIES EXPORT_NAME command OUTPUT_NAME tgraph_command OPTIMIZE_DEPENDENCIES ON
                                                    POSITION_INDEPENDENT_CODE ON)
set_property(GLOBAL APPEND PROPERTY tgraph_libraries tgraph_subcommands)
target_link_libraries(tgraph_subcommands PUBLIC tgraph::runtime tgraph::text PRIVATE $<BUILD_INTERFACE:CLI11::CLI11>
                                                 ${json} tgraph::isocline)
target_include_directories(tgraph_subcommands PRIVATE . ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(tgraph_subcommands PRIVATE TGRAPH_VERSION="${PROJECT_VERSION}")
target_compile_options(tgraph_subcommands PRIVATE -O1) # Its time goes to the libraries.
tgraph_set_up_target(tgraph_subcommands)
tgraph_join_sources(tgraph_subcommands)
# CLI11 is slow to compile, and slower to optimise.
set_source_files_properties(arguments.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O0)

if(TGRAPH_BUILD_GRAMMAR)
  target_link_libraries(tgraph_subcommands PRIVATE tgraph::grammar)
  target_compile_definitions(tgraph_subcommands PRIVATE TGRAPH_WITH_GRAMMAR)
endif()

if(TGRAPH_BUILD_HUB)
  target_link_libraries(tgraph_subcommands PRIVATE tgraph::hub)
  target_compile_definitions(tgraph_subcommands PRIVATE TGRAPH_WITH_HUB)
endif()

if(TGRAPH_BUILD_SERVER)
  file(READ server/chat_page.html page)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS server/chat_page.html)
  file(CONFIGURE OUTPUT page/chat_page.hpp @ONLY
       CONTENT "#include <string_view>\ninline constexpr std::string_view chat_page = R\"page(@page@)page\";\n")
  target_compile_definitions(tgraph_subcommands PRIVATE TGRAPH_WITH_SERVER)
  target_include_directories(tgraph_subcommands SYSTEM PRIVATE ${cpp-httplib_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR}/page)
  set_source_files_properties(server/http_server.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endif()

tgraph_add_program(tgraph_command SOURCES main.cpp LINK tgraph::command tgraph::models)
set_target_properties(tgraph_command PROPERTIES OUTPUT_NAME tgraph)
tgraph_bring_webgpu(tgraph_command ../${CMAKE_INSTALL_LIBDIR}/tgraph)
if(TGRAPH_INSTALL)
  install(TARGETS tgraph_command)
endif()
