# Every file of a program must agree on the weight formats, so a choice of them is a header that all get first.

set(chosen_formats "")
if(TGRAPH_FORMATS) # nvcc would cut a -D at its commas.
  list(JOIN TGRAPH_FORMATS ", " format_names)
  string(APPEND chosen_formats "#define TGRAPH_FORMATS ${format_names}\n")
endif()
if(TGRAPH_FORMAT_HEADER)
  file(READ ${TGRAPH_FORMAT_HEADER} own_formats)
  string(APPEND chosen_formats "${own_formats}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${TGRAPH_FORMAT_HEADER})
endif()
if(chosen_formats)
  file(CONFIGURE OUTPUT chosen_formats.hpp CONTENT "@chosen_formats@" @ONLY)
  set(folder "$<BUILD_INTERFACE:${PROJECT_BINARY_DIR}>$<INSTALL_INTERFACE:$<INSTALL_PREFIX>/${bundled}>")
  target_compile_options(tgraph_tgraph INTERFACE "SHELL:-include '${folder}/chosen_formats.hpp'")
endif()
