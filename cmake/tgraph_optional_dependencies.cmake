# What the optional targets need. Those that are compiled here come from .deps/src (see tools/deps.sh), or are downloaded.

# Sets NAME_SOURCE_DIR. Naming a folder without a CMakeLists.txt leaves the library's own build out.
function(tgraph_find_source name url)
  set(${name}_SOURCE_DIR ${PROJECT_SOURCE_DIR}/.deps/src/${name})
  if(NOT EXISTS ${${name}_SOURCE_DIR})
    tgraph_download(${name} ${url} SOURCE_SUBDIR none ${ARGN})
  endif()
  return(PROPAGATE ${name}_SOURCE_DIR)
endfunction()

function(tgraph_add_foreign_library name)
  tgraph_declare_library(${name} STATIC ${ARGN})
  set_target_properties(tgraph_${name} PROPERTIES POSITION_INDEPENDENT_CODE ON EXPORT_COMPILE_COMMANDS OFF)
  target_compile_options(tgraph_${name} PRIVATE -w -fvisibility=hidden)
endfunction()

if(TGRAPH_BUILD_COMMAND OR TGRAPH_BUILD_C_API)
  enable_language(C)
endif()

if(TGRAPH_BUILD_GRAMMAR)
  tgraph_find_source(xgrammar
    https://files.pythonhosted.org/packages/3a/2f/5bf8e8fa6619cff534932f79b0abc81a417d354bc5093252c1a6081d0a93/xgrammar-0.2.9.tar.gz
    URL_HASH SHA256=87b466bca2475e29bb0323abc62c6c33cbcbcff47e5fb800a3e2099ac9620b90)
  set(root ${xgrammar_SOURCE_DIR})
  file(GLOB sources ${root}/cpp/*.cc ${root}/cpp/converter_ext/*.cc ${root}/cpp/support/*.cc)
  tgraph_add_foreign_library(xgrammar ${sources} ${PROJECT_SOURCE_DIR}/src/xgrammar/messages.cpp)
  set_target_properties(tgraph_xgrammar PROPERTIES CXX_STANDARD 17)
  target_include_directories(tgraph_xgrammar PRIVATE ${root}/cpp ${root}/3rdparty/picojson ${PROJECT_SOURCE_DIR}/src)
  target_include_directories(tgraph_xgrammar SYSTEM PUBLIC
                             "$<BUILD_INTERFACE:${root}/include;${root}/3rdparty/dlpack/include>")
  target_compile_definitions(tgraph_xgrammar PRIVATE XGRAMMAR_ENABLE_CPPTRACE=0 XGRAMMAR_ENABLE_INTERNAL_CHECK=0
                                                     XGRAMMAR_LOG_CUSTOMIZE=1)
  # Only these see every token. Optimising the others would double the time of the build.
  list(FILTER sources EXCLUDE REGEX "/(earley_parser|grammar_matcher|grammar_compiler|tokenizer_info)\\.cc$")
  set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -Og)
endif()

if(TGRAPH_BUILD_SERVER)
  tgraph_find_source(cpp-httplib https://github.com/yhirose/cpp-httplib/archive/refs/tags/v0.53.1.tar.gz)
  file(STRINGS ${cpp-httplib_SOURCE_DIR}/httplib.h version REGEX "define CPPHTTPLIB_VERSION ")
  string(REGEX MATCH "[0-9.]+" version "${version}")
  if(version VERSION_LESS 0.44)
    message(WARNING "tgraph: cpp-httplib ${version} has flaws that 0.44 fixed. Before you serve anything but this "
                    "machine, delete .deps/src/cpp-httplib and configure again, which downloads a newer one.")
  endif()
endif()

if(TGRAPH_BUILD_COMMAND)
  tgraph_find_source(isocline https://github.com/daanx/isocline/archive/refs/tags/v1.1.0.tar.gz
                     URL_HASH SHA256=1e5f0efa2b719c3e1d292f501e5329e141a039deefc801099f8bbb9a50255531)
  tgraph_add_foreign_library(isocline ${isocline_SOURCE_DIR}/src/isocline.c)
  target_include_directories(tgraph_isocline SYSTEM PUBLIC $<BUILD_INTERFACE:${isocline_SOURCE_DIR}/include>)
endif()

# They are never downloaded, and the shared libraries serve without their development packages.
if(TGRAPH_BUILD_HUB)
  find_path(TGRAPH_CURL_INCLUDE_DIR curl/curl.h)
  find_path(TGRAPH_OPENSSL_INCLUDE_DIR openssl/evp.h)
  find_path(TGRAPH_OPENSSL_CONFIG_DIR openssl/opensslconf.h)
  find_library(TGRAPH_CURL_LIBRARY NAMES libcurl.so.4 curl)
  find_library(TGRAPH_CRYPTO_LIBRARY NAMES libcrypto.so.3 crypto)
  set(hub_include_folders ${TGRAPH_CURL_INCLUDE_DIR} ${TGRAPH_OPENSSL_INCLUDE_DIR} ${TGRAPH_OPENSSL_CONFIG_DIR})
  set(hub_libraries ${TGRAPH_CURL_LIBRARY} ${TGRAPH_CRYPTO_LIBRARY})
  if("${hub_include_folders};${hub_libraries}" MATCHES NOTFOUND)
    message(WARNING "tgraph: libcurl or OpenSSL was not found, so models cannot be fetched by name.")
    set(TGRAPH_BUILD_HUB OFF)
  endif()
endif()
