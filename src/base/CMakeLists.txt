# Two targets, so that model, known and decide can use the first without reaching a system call.
add_guest_library(base SOURCES arena.cpp diagnostic.cpp gpu.cpp pure_virtual.cpp text.cpp topology.cpp)
add_guest_library(system USES base SOURCES print.cpp sys.cpp)

# The two ways to supply loader.h.
foreach(way IN ITEMS no_loader system_loader)
  add_library(${way} OBJECT ${way}.cpp)
  target_link_libraries(${way} PRIVATE base freestanding)
endforeach()
target_link_libraries(system_loader PUBLIC ${CMAKE_DL_LIBS})
