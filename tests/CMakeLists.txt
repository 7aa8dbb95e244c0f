find_package(Threads REQUIRED)

add_subdirectory(unit)
if(GPUSHIM_FUZZ)
  add_subdirectory(fuzz)
endif()

# Programs and libraries for the tests that drive the product from outside.
set(CMAKE_SKIP_BUILD_RPATH ON)
function(add_test_program name source)
  add_executable(${name} programs/${source})
  target_link_libraries(${name} PRIVATE cuda_headers Threads::Threads ${CMAKE_DL_LIBS} ${ARGN})
endfunction()
function(add_test_library name source)
  add_library(${name} SHARED programs/${source})
  target_link_libraries(${name} PRIVATE cuda_headers Threads::Threads ${CMAKE_DL_LIBS} ${ARGN})
endfunction()

add_test_library(eager eager_library.c sim_cuda)
add_test_library(other_hook other_hook.c)
add_test_library(meddler meddler.c)
add_test_library(plugin2 plugin.c)
add_test_library(plugin1 plugin.c -Wl,--no-as-needed plugin2 -Wl,-rpath,${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(plugin1 PRIVATE LAYER=1)
target_compile_definitions(plugin2 PRIVATE LAYER=2)
add_test_program(client client.c)
add_test_program(client_linked client.c sim_cuda)
add_test_program(client_eager client.c -Wl,--no-as-needed eager sim_cuda -Wl,-rpath,${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(client_linked PRIVATE LINKED)
add_test_program(lookups lookups.c)
add_test_program(api_client api_client.c library)
add_test_program(show_environment show_environment.c)
add_test_program(show_environment_static show_environment.c -static)
add_test_program(stress_holder stress_holder.c)
add_test_program(small_stack small_stack.c)
add_test_program(api_race api_race.c library)
add_simulated_library(sim_cuda_11 cuda.cpp cuda "${CMAKE_CURRENT_BINARY_DIR}/cuda11")
target_compile_definitions(sim_cuda_11 PRIVATE SIM_CUDA_11)
target_link_libraries(sim_cuda_11 PRIVATE sim_cuda_parts)

# The library with one fault in one file, which the stress test must catch.
function(add_mutant name file right wrong)
  set(file ${PROJECT_SOURCE_DIR}/src/${file})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} text)
  string(REPLACE "${right}" "${wrong}" text "${text}")
  file(GENERATE OUTPUT ${name}.cpp CONTENT "${text}")
  add_library(gpushim_${name} SHARED ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp $<TARGET_OBJECTS:library>)
  target_link_libraries(gpushim_${name} PRIVATE bind freestanding ${CMAKE_DL_LIBS})
endfunction()
add_mutant(unverified lease/attempt.cpp "result = verify(lease.gpus())" "result = 0")
# It takes a job to lie within its script's hold even when that has ended.
add_mutant(endless_holds lease/claims/ledger.cpp "std::min(room, sum_of(" "std::max(room, sum_of(")

# The library with ThreadSanitizer in all that the C API reads and writes. The hook of dlsym stays as it is,
# because the sanitizer calls it before it is ready.
set(watched interpose/library.cpp interpose/host/session.cpp interpose/host/snapshot.cpp base/arena.cpp base/text.cpp)
list(TRANSFORM watched PREPEND ${PROJECT_SOURCE_DIR}/src/)
add_library(gpushim_tsan SHARED EXCLUDE_FROM_ALL ${watched}
  "$<FILTER:$<TARGET_OBJECTS:library>,EXCLUDE,/(library|session|snapshot|own_libc).cpp.o$>")
target_compile_options(gpushim_tsan PRIVATE -fsanitize=thread)
target_link_libraries(gpushim_tsan PRIVATE bind freestanding -fsanitize=thread ${CMAKE_DL_LIBS})
set_target_properties(gpushim_tsan PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

# One CTest test for each pytest file. product/ needs Debian's packages only; the others need `scripts/setup suites`
# or `scripts/setup extended`.
find_program(GPUSHIM_TEST_PYTHON python3 HINTS /usr/bin DOC "A Python that has pytest")
foreach(group IN ITEMS product:fast suites:heavy extended:extended)
  string(REPLACE ":" ";" group ${group})
  list(GET group 0 directory)
  list(GET group 1 label)
  file(GLOB files CONFIGURE_DEPENDS ${directory}/test_*.py)
  foreach(file IN LISTS files)
    get_filename_component(name ${file} NAME_WE)
    string(REPLACE test_ ${directory}. name ${name})
    add_test(NAME ${name} COMMAND ${GPUSHIM_TEST_PYTHON} -B -m pytest -q -rs --build-dir ${PROJECT_BINARY_DIR} ${file}
             WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    set_tests_properties(${name} PROPERTIES LABELS ${label} TIMEOUT 900)
  endforeach()
endforeach()
# The longest start first, so that no core is idle while the last test runs.
set_tests_properties(product.stress product.imperfect_nodes extended.frameworks suites.install suites.ray extended.release
                     suites.slurm suites.toolchains PROPERTIES COST 100)

add_subdirectory(hardware)
add_subdirectory(double)
add_subdirectory(amd_double)
