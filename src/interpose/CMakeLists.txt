add_library(library SHARED entry.S
  amd/allocations.cpp amd/hooks.cpp amd/ray_train.cpp amd/rocr.cpp amd/start.cpp host/gpu_use.cpp
  host/definitions.cpp host/device_advice.cpp host/late_list.cpp host/memory_limit.cpp host/python.cpp host/rank_reports.cpp
  host/real_dlsym.cpp host/session.cpp host/snapshot.cpp host/threads.cpp host/worker_reports.cpp
  host/rendering.cpp nvidia/egl_hook.cpp nvidia/vulkan_hook.cpp
  exit_hooks.cpp library.cpp lookup.cpp own_libc.cpp variable_hook.cpp
  memory/accounts.cpp memory/charges.cpp memory/pools.cpp
  nvidia/contexts.cpp nvidia/device_calls.cpp nvidia/hooks.cpp
  nvidia/memory_hooks.cpp nvidia/memory_queries.cpp nvidia/nvml_hooks.cpp)
set_source_files_properties(own_libc.cpp PROPERTIES COMPILE_OPTIONS "-fno-builtin;-fno-lto" SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(library PRIVATE bind freestanding ${CMAKE_DL_LIBS})
target_include_directories(library INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                             $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
# Symbols are bound lazily, because most processes call almost none of them. The library is never unloaded,
# because programs keep the hooks' addresses. Its entry point is the helper process of node/nvidia/driver.h.
# Code and constants share one segment, because each mapping slows every process's start.
# The compiler's start files are left out, because they refer to symbols that are not glibc's.
target_link_options(library PRIVATE -nostartfiles -static-libgcc LINKER:-z,lazy LINKER:-z,nodelete LINKER:-z,defs
  LINKER:-z,noseparate-code LINKER:-Bsymbolic LINKER:-e,gpushim_helper_start LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
link_without_cxx_runtime(library)
set_target_properties(library PROPERTIES OUTPUT_NAME gpushim EXPORT_NAME gpushim
  VERSION ${PROJECT_VERSION} SOVERSION 0 LIBRARY_OUTPUT_DIRECTORY "${GPUSHIM_BUILD_LIB}")

add_library(linked_memory SHARED nvidia/linked_memory.cpp)
target_link_libraries(linked_memory PRIVATE common freestanding ${CMAKE_DL_LIBS})
link_without_cxx_runtime(linked_memory)
set_target_properties(linked_memory PROPERTIES OUTPUT_NAME gpushim-memory LIBRARY_OUTPUT_DIRECTORY "${GPUSHIM_BUILD_LIB}")

if(NOT GPUSHIM_BUILD_LIB STREQUAL "${PROJECT_BINARY_DIR}/lib")
  file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/lib")
  file(CREATE_LINK "${GPUSHIM_BUILD_LIB}/libgpushim.so" "${PROJECT_BINARY_DIR}/lib/libgpushim.so" SYMBOLIC)
endif()
