# The package for find_package(tgraph). It holds Boost.Hana and PCRE2, so that a CPU-only one needs nothing else.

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
if(TGRAPH_PCRE2_LIBRARY MATCHES "\\.so$")
  set(installed_pcre2 pcre2-8)
else()
  set(installed_pcre2 "\${CMAKE_CURRENT_LIST_DIR}/../../tgraph/libpcre2-8.a")
  install(FILES $<TARGET_FILE:pcre2-8-static> DESTINATION ${CMAKE_INSTALL_LIBDIR}/tgraph RENAME libpcre2-8.a)
endif()
install(FILES LICENSE NOTICE.md README.md DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/tgraph)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/tgraph)

configure_file(cmake/tgraph-config.cmake.in tgraph-config.cmake @ONLY)
write_basic_package_version_file(tgraph-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/tgraph-config.cmake ${PROJECT_BINARY_DIR}/tgraph-config-version.cmake
              cmake/tgraph_communicators.cmake DESTINATION ${package_folder})

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  include(CPack)
endif()
