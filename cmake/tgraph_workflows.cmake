# The targets behind the workflow presets.

# Makes `goal` build `target` with TGRAPH_JOBS compilers. A preset can only hold a fixed number and Make has no
# job pools, so there the goal starts a build of its own.
function(tgraph_add_parallel_goal goal target)
  if(CMAKE_GENERATOR MATCHES "Makefiles")
    add_custom_target(${goal} COMMAND ${CMAKE_COMMAND} -E env --unset=MAKEFLAGS --unset=MAKELEVEL
                      ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR} --target ${target} --parallel ${TGRAPH_JOBS}
                      USES_TERMINAL VERBATIM)
  else()
    add_custom_target(${goal})
    add_dependencies(${goal} ${target})
  endif()
endfunction()

get_property(programs GLOBAL PROPERTY tgraph_programs)
add_custom_target(programs)
foreach(program IN LISTS programs)
  add_dependencies(programs ${program})
endforeach()
tgraph_add_parallel_goal(parallel_programs programs)

if(TGRAPH_SANITIZE STREQUAL "thread" AND TGRAPH_BUILD_TESTS)
  add_custom_target(threaded_tests)
  add_dependencies(threaded_tests test_cpu)
  tgraph_add_parallel_goal(parallel_threaded_tests threaded_tests)
endif()

if(TARGET tgraph_command)
  tgraph_add_parallel_goal(parallel_command tgraph_command)
  add_custom_target(demo
    COMMAND ${CMAKE_COMMAND} -E echo "> Why is the sky blue?"
    COMMAND tgraph_command run HuggingFaceTB/SmolLM2-135M-Instruct "Why is the sky blue?" -n 200 --temp 0
    USES_TERMINAL VERBATIM)
  add_dependencies(demo parallel_command)
endif()
