include(Catch)

# Each folder of C++ tests is one program, which links only what it tests.
set(libraries_for_cpu tgraph::runtime)
set(libraries_for_plan tgraph::runtime)
set(libraries_for_io tgraph::io)
set(libraries_for_jinja tgraph::jinja)
set(libraries_for_text tgraph::text)
set(libraries_for_models tgraph::models)
set(libraries_for_cuda tgraph::cuda tgraph::models)
set(libraries_for_memory tgraph::models tgraph::text)
set(libraries_for_nccl tgraph::nccl tgraph::models)

file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
list(REMOVE_ITEM folders CMakeLists.txt compile_fail fuzz mpi package support)
if(NOT TARGET tgraph::nccl)
  list(REMOVE_ITEM folders nccl)
endif()
if(NOT TGRAPH_CUDA)
  list(REMOVE_ITEM folders cuda)
endif()
foreach(folder IN LISTS folders)
  tgraph_glob(sources ${folder})
  if(folder STREQUAL "extensions" AND TGRAPH_CUDA)
    tgraph_as_cuda(sources ${sources})
  endif()
  set(properties "")
  if(folder MATCHES "^(cuda|extensions|nccl|portable)$")
    set(properties RESOURCE_LOCK gpu) # A persistent kernel wants the whole GPU.
  endif()
  if(sources)
    tgraph_add_program(test_${folder} SOURCES ${sources}
                       LINK tgraph::tgraph ${libraries_for_${folder}} Catch2::Catch2WithMain)
    target_include_directories(test_${folder} PRIVATE .)
    target_compile_options(test_${folder} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O1>) # They run for less than they compile.
    if(folder MATCHES "^(io|memory|models|plan|runtime|text)$") # The others' time goes to their own graphs.
      tgraph_join_sources(test_${folder})
    endif()
    # Catch2 exits with 4 when a test skips, but tells CTest so only from version 3.7.1.
    catch_discover_tests(test_${folder} TEST_PREFIX "${folder}: " DISCOVERY_MODE PRE_TEST
                         PROPERTIES LABELS ${folder} SKIP_RETURN_CODE 4 ${properties})
  endif()
endforeach()
if(TARGET test_portable)
  set_target_properties(test_portable PROPERTIES CUDA_ARCHITECTURES 80)
endif()

function(tgraph_add_skipped_test label name reason)
  add_test(NAME "${label}: ${name}" COMMAND ${CMAKE_COMMAND} -E echo "Skipped: ${reason}")
  set_tests_properties("${label}: ${name}" PROPERTIES SKIP_REGULAR_EXPRESSION Skipped LABELS ${label})
endfunction()

if(NOT TARGET tgraph::nccl)
  tgraph_add_skipped_test(nccl "all" "NCCL was not found")
endif()

# Two processes on this machine, over TCP on the loopback interface. Open MPI itself leaks, so sanitizers leave it out.
if(TARGET tgraph::mpi AND NOT TGRAPH_SANITIZE)
  tgraph_add_program(test_mpi SOURCES mpi/two_processes.cpp LINK tgraph::mpi tgraph::models Catch2::Catch2)
  target_include_directories(test_mpi PRIVATE .)
  add_test(NAME "mpi: two processes" COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 2 $<TARGET_FILE:test_mpi>)
  set(open_mpi OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
               OMPI_MCA_plm=isolated OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=lo
               OMPI_MCA_oob_tcp_if_include=lo)
  set_tests_properties("mpi: two processes" PROPERTIES LABELS mpi ENVIRONMENT "${open_mpi}")
else()
  tgraph_add_skipped_test(mpi "two processes" "MPI was not found, or this build has sanitizers")
endif()

tgraph_glob(sources compile_fail)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_test(NAME "compile_fail: ${name}"
           COMMAND ${CMAKE_COMMAND} -DCOMPILER=${CMAKE_CXX_COMPILER} -DHANA=${TGRAPH_HANA_INCLUDE_DIR}
                   -DSOURCE=${source} -P ${PROJECT_SOURCE_DIR}/cmake/expect_compile_error.cmake
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties("compile_fail: ${name}" PROPERTIES LABELS compile_fail)
endforeach()

find_program(TGRAPH_PYTHON python3 DOC "The Python that runs the command's tests and the oracles")

# A script that gets the path of the tgraph command, and exits with 77 to skip.
function(tgraph_add_script_test label name script)
  if(TGRAPH_PYTHON)
    add_test(NAME "${label}: ${name}" COMMAND ${TGRAPH_PYTHON} -B ${script} $<TARGET_FILE:tgraph_command> ${ARGN})
    set_tests_properties("${label}: ${name}" PROPERTIES SKIP_RETURN_CODE 77 LABELS ${label})
  else()
    tgraph_add_skipped_test(${label} ${name} "Python was not found")
  endif()
endfunction()

tgraph_add_program(render_chat SOURCES support/render_chat.cpp LINK tgraph::text nlohmann_json::nlohmann_json)

foreach(folder cli oracle structure)
  file(GLOB scripts CONFIGURE_DEPENDS ${folder}/test_*.py)
  foreach(script IN LISTS scripts)
    string(REGEX REPLACE "^.*/test_(.*)\\.py$" "\\1" name ${script})
    tgraph_add_script_test(${folder} ${name} ${script})
    if(folder STREQUAL "oracle" OR name STREQUAL "real_model") # These use a GPU if there is one.
      set_tests_properties("${folder}: ${name}" PROPERTIES RESOURCE_LOCK gpu)
    endif()
  endforeach()
endforeach()

set(check_manual ${CMAKE_CURRENT_SOURCE_DIR}/manual/test_code.py ${CMAKE_CXX_COMPILER} ${TGRAPH_HANA_INCLUDE_DIR})
tgraph_add_script_test(manual "the C++ compiles" ${check_manual})
if(TGRAPH_CUDA)
  tgraph_add_script_test(manual "the CUDA compiles" ${check_manual} ${CMAKE_CUDA_COMPILER})
endif()

set(back_ends cpu)
if(TGRAPH_CUDA)
  list(APPEND back_ends kernels persistent)
endif()
foreach(back_end IN LISTS back_ends)
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/cli/conformance.py)
  set(splits none)
  if(TGRAPH_SANITIZE)
    list(APPEND splits 1,1,1)
  elseif(NOT back_end STREQUAL "persistent")
    list(APPEND splits 1,1 1,1,1 3,1,1,2,1 "2,1 --split-mode layer")
  endif()
  foreach(split IN LISTS splits)
    foreach(batch 0 1)
      set(flags "")
      if(NOT split STREQUAL "none")
        string(APPEND flags " --split ${split}")
      endif()
      if(batch)
        string(APPEND flags " --batch 1")
      endif()
      separate_arguments(words UNIX_COMMAND "${flags}")
      tgraph_add_script_test(conformance "${back_end}${flags}" ${script} ${back_end} ${words})
      if(NOT back_end STREQUAL "cpu")
        set_tests_properties("conformance: ${back_end}${flags}" PROPERTIES RESOURCE_LOCK gpu)
      endif()
    endforeach()
  endforeach()
endforeach()
