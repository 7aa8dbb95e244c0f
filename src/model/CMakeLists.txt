# Like known and decide, it makes no system call, so it may not use `system`.
add_guest_library(model USES base SOURCES
  environment.cpp lease_request.cpp name_patterns.cpp pool.cpp program.cpp quantities.cpp rank.cpp settings.cpp
  uuid_names.cpp visible_list.cpp)
