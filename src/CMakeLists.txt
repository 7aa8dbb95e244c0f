# Each folder is a target that names the folders it may use. docs/architecture.md says what they are for.
find_package(Threads REQUIRED)

add_library(common INTERFACE)
target_include_directories(common INTERFACE . ../include)
target_compile_definitions(common INTERFACE GPUSHIM_VERSION="${PROJECT_VERSION}")
# Type information needs the C++ runtime, and code that implements the library's interfaces must match it.
target_compile_options(common INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:-fno-rtti;-ffunction-sections;-fdata-sections>")
target_link_options(common INTERFACE LINKER:--gc-sections LINKER:--as-needed)

# For code that runs inside other programs: it is small, and links without the C++ runtime.
add_library(freestanding INTERFACE)
target_compile_options(freestanding INTERFACE $<$<CONFIG:Release>:-Os>
  "$<$<COMPILE_LANGUAGE:CXX>:-fno-exceptions;-fno-threadsafe-statics;-Wp,-U_GLIBCXX_ASSERTIONS>")

# A shared C++ runtime would double the start-up time, and tie the programs to the host that built them.
add_library(static_runtime INTERFACE)
target_link_options(static_runtime INTERFACE -static-libstdc++ -static-libgcc)

function(link_without_cxx_runtime target)
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE C)
endfunction()
set(CMAKE_CXX_IMPLICIT_LINK_LIBRARIES "")

# add_guest_library(NAME SOURCES file... USES target...): a part of the preloaded library.
function(add_guest_library name)
  cmake_parse_arguments(PARSE_ARGV 1 part "" "" "SOURCES;USES")
  add_library(${name} STATIC ${part_SOURCES})
  target_link_libraries(${name} PUBLIC common ${part_USES} PRIVATE freestanding)
endfunction()

foreach(folder IN ITEMS base model known decide node lease bind interpose exec sim commands spank)
  add_subdirectory(${folder})
endforeach()
