# Each dependency is sought in .deps/ (see tools/deps.sh), then on the system, and last downloaded.

include(FetchContent)
if(SKBUILD AND NOT EXISTS ${PROJECT_SOURCE_DIR}/.deps AND EXISTS /etc/debian_version) # pip gives no chance to run it.
  execute_process(COMMAND bash ${PROJECT_SOURCE_DIR}/tools/deps.sh)
endif()
list(PREPEND CMAKE_PREFIX_PATH ${PROJECT_SOURCE_DIR}/.deps/usr)

function(tgraph_download name url)
  message(STATUS "tgraph: downloading ${name}. Without access to GitHub, run tools/deps.sh first.")
  set(BUILD_SHARED_LIBS OFF)
  FetchContent_Declare(${name} URL ${url} SYSTEM ${ARGN})
  FetchContent_MakeAvailable(${name})
  return(PROPAGATE ${name}_SOURCE_DIR)
endfunction()

# Declares `target` for the C library `name`, static if possible, unless the embedder builds its own or none is found.
function(tgraph_find_c_library target prefix header name)
  find_path(${prefix}_INCLUDE_DIR ${header})
  find_library(${prefix}_LIBRARY NAMES lib${name}.a ${name} NAMES_PER_DIR)
  if(NOT TARGET ${target} AND ${prefix}_INCLUDE_DIR AND ${prefix}_LIBRARY)
    add_library(${target} UNKNOWN IMPORTED)
    set_target_properties(${target} PROPERTIES IMPORTED_LOCATION ${${prefix}_LIBRARY}
                                               INTERFACE_INCLUDE_DIRECTORIES ${${prefix}_INCLUDE_DIR})
  endif()
endfunction()

find_package(Threads REQUIRED)

find_path(TGRAPH_HANA_INCLUDE_DIR boost/hana.hpp)
if(NOT TGRAPH_HANA_INCLUDE_DIR)
  # Naming a folder without a CMakeLists.txt leaves Hana's own build out.
  tgraph_download(hana https://github.com/boostorg/hana/archive/refs/tags/boost-1.81.0.tar.gz SOURCE_SUBDIR include)
  set(TGRAPH_HANA_INCLUDE_DIR ${hana_SOURCE_DIR}/include)
endif()

if(NOT TARGET nlohmann_json::nlohmann_json)
  find_package(nlohmann_json 3.11 CONFIG QUIET)
endif()
if(NOT TARGET nlohmann_json::nlohmann_json)
  tgraph_download(json https://github.com/nlohmann/json/releases/download/v3.11.3/json.tar.xz
                  URL_HASH SHA256=d6c65aca6b1ed68e7a182f4757257b107ae403032760ed6ef121c9d55e81757d)
endif()

tgraph_find_c_library(pcre2-8-static TGRAPH_PCRE2 pcre2.h pcre2-8)
if(NOT TARGET pcre2-8-static)
  set(PCRE2_SUPPORT_JIT ON CACHE BOOL "")
  set(PCRE2_STATIC_PIC ON CACHE BOOL "")
  set(PCRE2_BUILD_PCRE2GREP OFF CACHE BOOL "")
  set(PCRE2_BUILD_TESTS OFF CACHE BOOL "")
  tgraph_download(pcre2 https://github.com/PCRE2Project/pcre2/releases/download/pcre2-10.45/pcre2-10.45.tar.bz2
                  URL_HASH SHA256=21547f3516120c75597e5b30a992e27a592a31950b5140e7b8bfde3f192033c4)
endif()

tgraph_find_c_library(utf8proc TGRAPH_UTF8PROC utf8proc.h utf8proc)
if(NOT TARGET utf8proc)
  set(UTF8PROC_INSTALL OFF CACHE BOOL "")
  tgraph_download(utf8proc https://github.com/JuliaStrings/utf8proc/archive/refs/tags/v2.11.3.tar.gz
                  URL_HASH SHA256=abfed50b6d4da51345713661370290f4f4747263ee73dc90356299dfc7990c78)
endif()

if(TGRAPH_BUILD_COMMAND)
  find_package(CLI11 2.1 CONFIG QUIET)
  if(NOT TARGET CLI11::CLI11)
    tgraph_download(cli11 https://github.com/CLIUtils/CLI11/archive/refs/tags/v2.5.0.tar.gz
                    URL_HASH SHA256=17e02b4cddc2fa348e5dbdbb582c59a3486fa2b2433e70a0c3bacb871334fd55)
  endif()
endif()

if(TGRAPH_BUILD_TESTS)
  find_package(Catch2 3.4 CONFIG QUIET)
  if(NOT TARGET Catch2::Catch2WithMain)
    tgraph_download(catch2 https://github.com/catchorg/Catch2/archive/refs/tags/v3.7.1.tar.gz
                    URL_HASH SHA256=c991b247a1a0d7bb9c39aa35faf0fe9e19764213f28ffba3109388e62ee0269c)
    list(APPEND CMAKE_MODULE_PATH ${catch2_SOURCE_DIR}/extras)
  endif()
endif()
