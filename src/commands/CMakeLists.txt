find_package(fmt REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_path(GPUSHIM_LIBELF_INCLUDE gelf.h REQUIRED)
# Static where it can be had, so that the commands need only glibc in a container too.
find_library(GPUSHIM_LIBELF NAMES libelf.a elf REQUIRED)
set(libelf ${GPUSHIM_LIBELF})
if(GPUSHIM_LIBELF MATCHES "\\.a$")
  find_library(GPUSHIM_ZLIB NAMES libz.a z REQUIRED)
  find_library(GPUSHIM_ZSTD NAMES libzstd.a zstd DOC "Needed by libelf 0.189 and later")
  list(APPEND libelf ${GPUSHIM_ZLIB} $<$<BOOL:${GPUSHIM_ZSTD}>:${GPUSHIM_ZSTD}>)
endif()

add_executable(commands
  describe.cpp help.cpp main.cpp
  common/arguments.cpp common/background.cpp common/child.cpp common/driver_report.cpp common/findings.cpp
  common/job_records.cpp common/logout.cpp
  common/output.cpp common/people.cpp common/self.cpp common/system_files.cpp
  containers/cdi.cpp containers/container.cpp containers/hand_in.cpp containers/injection.cpp
  containers/job_variables.cpp
  doctor/amd_checks.cpp doctor/capacity_checks.cpp doctor/config_checks.cpp doctor/doctor.cpp doctor/driver_checks.cpp
  doctor/elf_file.cpp doctor/job_checks.cpp doctor/library_search.cpp doctor/plugin_checks.cpp doctor/program_checks.cpp
  doctor/setup_checks.cpp doctor/visibility_checks.cpp
  doctor/asking_child.cpp doctor/graphics_checks.cpp
  explain/explain.cpp explain/explain_node.cpp explain/gpu_row.cpp explain/probe.cpp
  jobs/cancel.cpp jobs/detached.cpp jobs/family.cpp jobs/follow.cpp jobs/foreground.cpp jobs/jobs.cpp
  jobs/job_names.cpp jobs/mps_control.cpp jobs/mps_keeper.cpp jobs/request.cpp jobs/rerun.cpp jobs/stop_request.cpp
  jobs/supervisor.cpp
  leases/acquire.cpp leases/caller.cpp leases/gpu_lock.cpp leases/keeper.cpp leases/occupancy.cpp leases/own_pool.cpp
  leases/releasing.cpp leases/short_commands.cpp leases/status.cpp leases/status_json.cpp leases/status_metrics.cpp
  leases/status_table.cpp
  simulate/simulate.cpp)
target_include_directories(commands SYSTEM PRIVATE ${GPUSHIM_LIBELF_INCLUDE})
target_link_libraries(commands PRIVATE exec dynamic_program system_loader sim_builder static_runtime
                                       fmt::fmt-header-only CLI11::CLI11 nlohmann_json::nlohmann_json ${libelf}
                                       Threads::Threads)
set_target_properties(commands PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${GPUSHIM_BUILD_LIB}/gpushim")
configure_file(${PROJECT_SOURCE_DIR}/packaging/containers/container.env "${GPUSHIM_BUILD_LIB}/gpushim/container.env" COPYONLY)

set_target_properties(commands PROPERTIES UNITY_BUILD ${GPUSHIM_UNITY} UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
