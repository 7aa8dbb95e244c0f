# The programs of scripts/hardware-check.
add_executable(driver_kernel driver_kernel.c)
target_link_libraries(driver_kernel PRIVATE cuda_headers ${CMAKE_DL_LIBS})
add_library(own_getenv SHARED own_getenv.c)
target_compile_definitions(own_getenv PRIVATE _GNU_SOURCE)

find_program(GPUSHIM_NVCC nvcc HINTS "$ENV{TEST_TOOLS}/nvcc/bin")
if(GPUSHIM_NVCC)
  # The program travels, so it must need no more of its machine than the rest of the build does.
  set(host_options -Xcompiler=-static-libstdc++,-static-libgcc)
  if(CMAKE_CROSSCOMPILING)
    list(APPEND host_options -ccbin ${CMAKE_CXX_COMPILER})
  endif()
  # With machine code for every generation, because a driver cannot compile the PTX of a newer nvcc.
  foreach(program runtime_kernel bad_device)
    add_custom_command(OUTPUT ${program} DEPENDS ${program}.cu answer.h
      COMMAND ${GPUSHIM_NVCC} -cudart static -arch all-major ${host_options} -o ${program}
              ${CMAKE_CURRENT_SOURCE_DIR}/${program}.cu)
  endforeach()
  add_custom_target(hardware_runtime_kernel ALL DEPENDS runtime_kernel bad_device)
endif()

# All that `scripts/hardware-check --pack` takes along, for a toolchain that cannot build the other tests.
add_custom_target(hardware_check)
add_dependencies(hardware_check front dynamic_exec commands library sim_cuda sim_nvml driver_kernel own_getenv)
if(GPUSHIM_NVCC)
  add_dependencies(hardware_check hardware_runtime_kernel)
endif()
