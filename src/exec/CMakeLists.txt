# `exec` is linked into two programs: bin/gpushim runs it where it can do without NVML, and gpushim-exec otherwise.
add_library(exec OBJECT exec.cpp flags.cpp hand_over.cpp installation.cpp preload.cpp stop_signals.cpp target.cpp)
target_link_libraries(exec PUBLIC bind PRIVATE freestanding)
target_compile_definitions(exec PUBLIC GPUSHIM_LIBRARY_NAME="$<TARGET_SONAME_FILE_NAME:library>"
  PRIVATE GPUSHIM_BIN_TO_LIB="${GPUSHIM_BIN_TO_LIB}" GPUSHIM_LIB_TO_BIN="${GPUSHIM_LIB_TO_BIN}")

add_guest_library(account_database USES node SOURCES account_database.cpp)

add_executable(dynamic_exec dynamic_exec.cpp)
target_link_libraries(dynamic_exec PRIVATE exec account_database system_loader freestanding)
link_without_cxx_runtime(dynamic_exec)
set_target_properties(dynamic_exec PROPERTIES OUTPUT_NAME gpushim-exec RUNTIME_OUTPUT_DIRECTORY "${GPUSHIM_BUILD_LIB}/gpushim")

add_executable(front front.cpp)
target_link_libraries(front PRIVATE exec no_loader freestanding)
link_without_cxx_runtime(front)
set_target_properties(front PROPERTIES OUTPUT_NAME gpushim RUNTIME_OUTPUT_DIRECTORY "${GPUSHIM_BUILD_BIN}")
add_custom_command(TARGET front POST_BUILD COMMAND ${CMAKE_COMMAND} -E create_symlink gpushim "${GPUSHIM_BUILD_BIN}/gpu_lock")
configure_file(${PROJECT_SOURCE_DIR}/python/gpu_lock.py "${GPUSHIM_BUILD_BIN}/gpu_lock.py" COPYONLY)

include(CheckCXXSourceCompiles)
set(CMAKE_REQUIRED_LINK_OPTIONS -static)
check_cxx_source_compiles("int main() {}" GPUSHIM_HAS_STATIC_LIBC)
if(GPUSHIM_HAS_STATIC_LIBC)
  target_link_options(front PRIVATE -static)
else()
  message(WARNING "There is no static libc, so gpushim will start more slowly and only in images with glibc.")
endif()
