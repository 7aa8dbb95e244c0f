# It takes a request, and knows no settings.
add_guest_library(lease USES node SOURCES
  attempt.cpp link_file.cpp memory_use.cpp progress.cpp read_promises.cpp taking.cpp waiting.cpp
  claims/budget.cpp claims/holds.cpp claims/lease.cpp claims/ledger.cpp claims/obstacles.cpp claims/sweeping.cpp
  claims/usage.cpp
  files/directory.cpp files/format.cpp files/locked_file.cpp
  launches/chosen_gpus.cpp launches/launch_file.cpp launches/launch_log.cpp launches/rendezvous_file.cpp
  queue/interruption.cpp queue/line.cpp queue/ticket.cpp
  rules/backfill.cpp rules/connected_set.cpp rules/lease_choice.cpp rules/promises.cpp rules/turns.cpp)
