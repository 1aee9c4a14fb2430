# How tgraph's own libraries and programs are declared. A new source file needs no edit to the build.

# Sets `result` to the sources in `folder` that this build can compile. RECURSE adds those in its subfolders.
function(tgraph_glob result folder)
  string(JOIN _ search GLOB ${ARGN})
  file(${search} ${result} CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(TGRAPH_CUDA)
    file(${search} slow CONFIGURE_DEPENDS ${folder}/*.cu)
    list(PREPEND ${result} ${slow})
  endif()
  return(PROPAGATE ${result})
endfunction()

# A source file has one language in a folder, so nvcc gets a .cpp file under another name.
function(tgraph_as_cuda result source)
  cmake_path(GET source STEM name)
  file(CONFIGURE OUTPUT ${name}.cu CONTENT "#include \"${source}\"\n")
  set(${result} ${CMAKE_CURRENT_BINARY_DIR}/${name}.cu PARENT_SCOPE)
endfunction()

# Declares tgraph::NAME, which is installed under the same name.
function(tgraph_declare_library name)
  add_library(tgraph_${name} ${ARGN})
  add_library(tgraph::${name} ALIAS tgraph_${name})
  set_target_properties(tgraph_${name} PROPERTIES EXPORT_NAME ${name})
  set_property(GLOBAL APPEND PROPERTY tgraph_libraries tgraph_${name})
endfunction()

function(tgraph_set_up_target target)
  # nvcc's generated host code cannot pass -Wpedantic.
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wpedantic>"
                                           "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wall,-Wextra>")
  # Clang reports a deprecated call inside libstdc++ 12's own std::stable_sort.
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANG_AND_ID:CXX,Clang>:-Wno-deprecated-declarations>")
  set_target_properties(${target} PROPERTIES COMPILE_WARNING_AS_ERROR ${TGRAPH_WARNINGS_AS_ERRORS})
  get_target_property(sources ${target} SOURCES)
  if(sources MATCHES "\\.cu(;|$)")
    target_link_libraries(${target} PRIVATE tgraph::cuda)
  endif()
endfunction()

# Most of a C++ file's compile time goes to its headers, so several are compiled as one. Names in the unnamed
# namespaces of one folder must therefore differ.
function(tgraph_join_sources target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 7)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cu$") # Each of these is long enough for a core of its own.
  set_source_files_properties(${sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

# Builds tgraph::NAME from SOURCES and the files in src/NAME/.
function(tgraph_add_library name)
  cmake_parse_arguments(PARSE_ARGV 1 link "" "" "PUBLIC;PRIVATE;SOURCES")
  set(target tgraph_${name})
  tgraph_glob(sources src/${name} RECURSE)
  tgraph_declare_library(${name} STATIC ${link_SOURCES} ${sources})
  target_link_libraries(${target} PUBLIC tgraph::tgraph ${link_PUBLIC} PRIVATE ${link_PRIVATE})
  target_include_directories(${target} PRIVATE src)
  # A host may be a plug-in. And Make need not finish one library before it starts the next.
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON OPTIMIZE_DEPENDENCIES ON)
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fno-semantic-interposition>)
  tgraph_join_sources(${target})
  tgraph_set_up_target(${target})
endfunction()

function(tgraph_add_program target)
  cmake_parse_arguments(PARSE_ARGV 1 program "" "" "SOURCES;LINK")
  add_executable(${target} ${program_SOURCES})
  target_link_libraries(${target} PRIVATE ${program_LINK})
  tgraph_set_up_target(${target})
  set_property(GLOBAL APPEND PROPERTY tgraph_programs ${target})
endfunction()

# Has an installed program or shared library find the WebGPU library in `folder`, relative to itself, and puts a copy there in the
# build too. CMake's usual path for a build would end in an empty entry, which means the working directory.
function(tgraph_bring_webgpu target folder)
  if(TGRAPH_BUILD_WEBGPU)
    set_target_properties(${target} PROPERTIES INSTALL_RPATH "$ORIGIN/${folder}" BUILD_WITH_INSTALL_RPATH ON)
    set(copy $<TARGET_FILE_DIR:${target}>/${folder}/$<TARGET_FILE_NAME:tgraph::webgpu_library>)
    add_custom_command(TARGET ${target} POST_BUILD VERBATIM
                       COMMAND ${CMAKE_COMMAND} -E copy_if_different $<TARGET_FILE:tgraph::webgpu_library> ${copy})
  endif()
endfunction()
