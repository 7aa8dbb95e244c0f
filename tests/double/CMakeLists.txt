# A double of NVIDIA's open kernel module, on which the real user-mode driver runs. libc.cpp has the overview.

set(module "$ENV{TEST_TOOLS}/kernel-headers")
if(NOT EXISTS "${module}/version.mk")
  message(STATUS "Not building the double of NVIDIA's kernel module: `scripts/double-node` fetches its headers")
  return()
endif()
file(STRINGS "${module}/version.mk" version REGEX "^NVIDIA_VERSION = ")
string(REPLACE "NVIDIA_VERSION = " "" version "${version}")
find_package(fmt REQUIRED)

add_library(double_description STATIC description.cpp models.cpp)
target_compile_definitions(double_description PUBLIC NVIDIA_MODULE_VERSION="${version}")
target_include_directories(double_description SYSTEM PUBLIC "${module}/src/common/sdk/nvidia/inc"
  "${module}/src/nvidia/arch/nvalloc/unix/include" "${module}/src/nvidia/generated" "${module}/kernel-open/nvidia-uvm"
  "${module}/kernel-open/common/inc")

# Every process on a node loads this, so it brings its own C++ runtime and shows none of it.
add_library(nvidia_double MODULE addresses.cpp controls.cpp controls_client.cpp controls_device.cpp
  controls_graphics.cpp controls_memory.cpp controls_mig.cpp controls_nvlink.cpp controls_subdevice.cpp devices.cpp
  controls_rendering.cpp render_addresses.cpp render_methods.cpp
  engine.cpp escapes.cpp launches.cpp libc.cpp methods.cpp node.cpp objects.cpp processes.cpp uvm.cpp)
target_link_libraries(nvidia_double PRIVATE double_description static_runtime Threads::Threads)
target_compile_options(nvidia_double PRIVATE -U_FORTIFY_SOURCE)  # which would define `open` inline
target_link_options(nvidia_double PRIVATE LINKER:-z,defs LINKER:--gc-sections
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(nvidia_double double_description PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

# The front has the real driver's name, so it must depend on that by a path, where boot.sh puts it. The linker
# takes the path from the soname of an empty library.
set(real_driver /dev/double/real/libcuda.so.1)
file(GENERATE OUTPUT empty.c CONTENT "")
add_library(double_driver_path SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
set_target_properties(double_driver_path PROPERTIES NO_SONAME ON)
target_link_options(double_driver_path PRIVATE LINKER:-soname,${real_driver})
add_library(clock_front MODULE clock_front.cpp)
target_compile_definitions(clock_front PRIVATE REAL_DRIVER="${real_driver}")
target_link_libraries(clock_front PRIVATE cuda_headers static_runtime ${CMAKE_DL_LIBS})
target_link_options(clock_front PRIVATE LINKER:-soname,libcuda.so.1 LINKER:-Bsymbolic LINKER:--exclude-libs,ALL
                    LINKER:--no-as-needed $<TARGET_FILE:double_driver_path>)
add_dependencies(clock_front double_driver_path)

add_executable(write_node write_node.cpp)
target_link_libraries(write_node PRIVATE double_description fmt::fmt-header-only)

add_executable(enter enter.cpp)
target_link_options(enter PRIVATE -static)

add_custom_target(double DEPENDS nvidia_double clock_front write_node enter)

# For scripts/double-node.
get_directory_property(parts BUILDSYSTEM_TARGETS)
add_custom_target(double_parts DEPENDS ${parts})
