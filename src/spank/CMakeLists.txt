# Slurm loads a plugin only if it was built for that Slurm release, so the portable release and the wheel have none.
if(CMAKE_CROSSCOMPILING OR SKBUILD)
  return()
endif()
find_path(GPUSHIM_SLURM_INCLUDE slurm/spank.h DOC "The directory that holds slurm/spank.h")
if(NOT GPUSHIM_SLURM_INCLUDE)
  message(STATUS "slurm/spank.h was not found, so the Slurm plugin is left out")
  return()
endif()

add_library(spank MODULE components.cpp containers.cpp job_environment.cpp plugin.cpp option.cpp task_binding.cpp
                         ../exec/target.cpp)
target_include_directories(spank SYSTEM PRIVATE ${GPUSHIM_SLURM_INCLUDE})
target_link_libraries(spank PRIVATE bind no_loader freestanding ${CMAKE_DL_LIBS})
target_link_options(spank PRIVATE -static-libgcc LINKER:--exclude-libs,ALL)
link_without_cxx_runtime(spank)
set_target_properties(spank PROPERTIES OUTPUT_NAME spank_gpushim)

add_library(asan_defaults MODULE companion.cpp)
target_link_libraries(asan_defaults PRIVATE base freestanding)
link_without_cxx_runtime(asan_defaults)

foreach(target spank asan_defaults)
  target_compile_definitions(${target} PRIVATE GPUSHIM_LIBRARY_NAME="$<TARGET_SONAME_FILE_NAME:library>"
                                               GPUSHIM_ASAN_DEFAULTS_NAME="$<TARGET_FILE_NAME:asan_defaults>")
endforeach()
set_target_properties(spank asan_defaults PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY "${GPUSHIM_BUILD_LIB}/gpushim")
add_dependencies(spank asan_defaults library)
