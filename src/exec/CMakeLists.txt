# `exec` is linked into two programs: bin/gpushim runs it where it can do without NVML, and `commands` otherwise.
add_library(exec OBJECT exec.cpp flags.cpp installation.cpp job_servers.cpp outer_job.cpp startup.cpp preload.cpp program_vendor.cpp
  stop_signals.cpp target.cpp)
target_link_libraries(exec PUBLIC bind PRIVATE freestanding)
target_compile_definitions(exec PUBLIC GPUSHIM_LIBRARY_NAME="$<TARGET_SONAME_FILE_NAME:library>"
  PRIVATE GPUSHIM_BIN_TO_LIB="${GPUSHIM_BIN_TO_LIB}" GPUSHIM_LIB_TO_BIN="${GPUSHIM_LIB_TO_BIN}")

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
