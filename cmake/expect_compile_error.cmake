# Passes if SOURCE does not compile, and the text after "// expect: " on its first line appears in the first
# lines of the compiler's output, where a user would look. Run it from the project's root.
cmake_minimum_required(VERSION 3.25)
set(most_lines 12)

file(READ ${SOURCE} code)
if(NOT code MATCHES "^// expect: ([^\r\n]+)")
  message(FATAL_ERROR "${SOURCE} should begin with \"// expect: TEXT\"")
endif()
set(expected "${CMAKE_MATCH_1}")

set(ENV{LC_ALL} C) # Plain quotes.
execute_process(COMMAND ${COMPILER} -std=c++20 -fsyntax-only -Iinclude -Itests -idirafter ${HANA} ${SOURCE}
                RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output)
if(status EQUAL 0)
  message(FATAL_ERROR "${SOURCE} compiled, but should have failed with: ${expected}")
endif()

string(REPEAT "[^\n]*\n?" ${most_lines} first_lines)
string(REGEX MATCH "^${first_lines}" start "${output}")
string(FIND "${start}" "${expected}" position)
if(position EQUAL -1)
  message(NOTICE "${output}")
  message(FATAL_ERROR "The first ${most_lines} lines do not say: ${expected}")
endif()
