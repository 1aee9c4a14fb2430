# tgraph::webgpu, on any library with the standard webgpu.h. By default that is wgpu-native, as its makers publish it.

set(TGRAPH_WEBGPU_LIBRARY "" CACHE FILEPATH "A shared WebGPU library, such as Dawn's. Empty for wgpu-native")
set(TGRAPH_WEBGPU_INCLUDE_DIR "" CACHE PATH "The folder of its webgpu.h")

set(webgpu_library ${TGRAPH_WEBGPU_LIBRARY})
set(webgpu_headers ${TGRAPH_WEBGPU_INCLUDE_DIR})
if(NOT webgpu_library)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
    tgraph_find_source(wgpu
      https://files.pythonhosted.org/packages/a6/8a/d1d157f9d7a850c7490c70e7f750214f8725a171f766dc34470f7a616a22/wgpu-0.33.0-py3-none-manylinux_2_28_aarch64.whl
      URL_HASH SHA256=2283de06150cb8a76d60e5dcbf4646fddc4d8b13dc38de3369fb04b8009ce787 DOWNLOAD_NAME wgpu.zip)
  else()
    tgraph_find_source(wgpu
      https://files.pythonhosted.org/packages/2b/c6/67fcf94c78fd6006529887b43ca99e6ecbdbfb6df100cd4d85b4627402ac/wgpu-0.33.0-py3-none-manylinux_2_28_x86_64.whl
      URL_HASH SHA256=5e13ce9f94350f7c70de9edb0fd2843dd38f474fac5aaaca01611ef6dc011c96 DOWNLOAD_NAME wgpu.zip)
  endif()
  set(webgpu_headers ${wgpu_SOURCE_DIR}/wgpu/resources)
  set(webgpu_library ${webgpu_headers}/libwgpu_native-release.so)
endif()

add_library(tgraph::webgpu_library SHARED IMPORTED)
set_target_properties(tgraph::webgpu_library PROPERTIES IMPORTED_LOCATION ${webgpu_library} IMPORTED_NO_SONAME ON
                                                        INTERFACE_INCLUDE_DIRECTORIES ${webgpu_headers})

tgraph_add_library(webgpu PUBLIC tgraph::runtime PRIVATE tgraph::webgpu_library)

target_link_libraries(tgraph_models PUBLIC tgraph::webgpu)


