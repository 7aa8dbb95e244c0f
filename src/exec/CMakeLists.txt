# `exec` is linked into three programs: bin/gpushim runs it where it can do without NVML, `commands` where the job has a
# supervisor, and lib/gpushim/exec otherwise.
add_library(exec OBJECT exec.cpp flags.cpp installation.cpp job_servers.cpp outer_job.cpp startup.cpp preload.cpp program_vendor.cpp
  stop_signals.cpp target.cpp)
target_link_libraries(exec PUBLIC bind PRIVATE freestanding)
target_compile_definitions(exec PUBLIC GPUSHIM_LIBRARY_NAME="$<TARGET_SONAME_FILE_NAME:library>"
  PRIVATE GPUSHIM_BIN_TO_LIB="${GPUSHIM_BIN_TO_LIB}" GPUSHIM_LIB_TO_BIN="${GPUSHIM_LIB_TO_BIN}")

# What the two programs in lib/gpushim share.
add_library(dynamic_program OBJECT exports.cpp user_database.cpp)
target_link_libraries(dynamic_program PRIVATE bind freestanding)
target_link_options(dynamic_program INTERFACE LINKER:--export-dynamic-symbol=gpushim_is_command)

add_executable(dynamic_exec dynamic_exec.cpp)
target_link_libraries(dynamic_exec PRIVATE exec dynamic_program system_loader freestanding static_runtime)
# Each mapping, and each symbol that is looked up after the wait, delays the job's start.
target_link_options(dynamic_exec PRIVATE LINKER:-z,noseparate-code LINKER:-z,now)
set_target_properties(dynamic_exec PROPERTIES OUTPUT_NAME exec RUNTIME_OUTPUT_DIRECTORY "${GPUSHIM_BUILD_LIB}/gpushim")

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
