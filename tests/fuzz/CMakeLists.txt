file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  tgraph_add_program(fuzz_${name} SOURCES ${source} LINK tgraph::models tgraph::command tgraph::jinja
                     nlohmann_json::nlohmann_json -fsanitize=fuzzer)
  target_include_directories(fuzz_${name} PRIVATE .. ${PROJECT_SOURCE_DIR}/apps/tgraph)
endforeach()
