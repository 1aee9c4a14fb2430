# The package for find_package(tgraph). It holds Boost.Hana, PCRE2 and utf8proc, so a CPU-only one needs nothing else.

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tgraph)

get_property(libraries GLOBAL PROPERTY tgraph_libraries)
install(TARGETS ${libraries} EXPORT tgraph)
install(EXPORT tgraph NAMESPACE tgraph:: FILE tgraph-targets.cmake DESTINATION ${package_folder})

install(DIRECTORY include/tgraph TYPE INCLUDE)
install(DIRECTORY ${TGRAPH_HANA_INCLUDE_DIR}/boost/hana DESTINATION ${bundled}/boost)
install(FILES ${TGRAPH_HANA_INCLUDE_DIR}/boost/hana.hpp DESTINATION ${bundled}/boost)
if(chosen_formats)
  install(FILES ${PROJECT_BINARY_DIR}/chosen_formats.hpp DESTINATION ${bundled})
endif()

# Copies a static library into the package, and sets `result` to what the package should link.
function(tgraph_bundle result target found name)
  if(found MATCHES "\\.so$")
    set(${result} ${name} PARENT_SCOPE)
  else()
    set(${result} "\${CMAKE_CURRENT_LIST_DIR}/../../tgraph/lib${name}.a" PARENT_SCOPE)
    install(FILES $<TARGET_FILE:${target}> DESTINATION ${CMAKE_INSTALL_LIBDIR}/tgraph RENAME lib${name}.a)
  endif()
endfunction()
tgraph_bundle(installed_pcre2 pcre2-8-static "${TGRAPH_PCRE2_LIBRARY}" pcre2-8)
tgraph_bundle(installed_utf8proc utf8proc "${TGRAPH_UTF8PROC_LIBRARY}" utf8proc)

if(TGRAPH_BUILD_WEBGPU)
  cmake_path(GET webgpu_library FILENAME installed_webgpu)
  install(FILES ${webgpu_library} DESTINATION ${CMAKE_INSTALL_LIBDIR}/tgraph)
endif()

install(FILES LICENSE NOTICE.md README.md DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/tgraph)
install(DIRECTORY docs licenses DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/tgraph)

configure_file(cmake/tgraph-config.cmake.in tgraph-config.cmake @ONLY)
write_basic_package_version_file(tgraph-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/tgraph-config.cmake ${PROJECT_BINARY_DIR}/tgraph-config-version.cmake
              cmake/tgraph_communicators.cmake DESTINATION ${package_folder})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  include(CPack)
endif()
