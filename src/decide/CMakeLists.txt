add_guest_library(decide USES known SOURCES
  bind_loop.cpp graphics_gpus.cpp
  check/driver_check.cpp check/learning.cpp
  choose/assignment.cpp choose/closest.cpp choose/job_lease.cpp choose/launch_gpus.cpp choose/locality.cpp
  choose/nic_choice.cpp choose/rank_assignment.cpp choose/rank_map.cpp choose/surroundings.cpp choose/views.cpp
  effects/collisions.cpp effects/effects.cpp
  plan/classify.cpp plan/plan.cpp plan/rules.cpp
  pool/make_pool.cpp pool/program_override.cpp
  settings/read_settings.cpp settings/sections.cpp settings/setting_names.cpp settings/site_file.cpp)
