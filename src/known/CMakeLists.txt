add_guest_library(known USES model SOURCES
  rank_origin.cpp saved_text.cpp
  launchers/command_line.cpp launchers/open_mpi.cpp launchers/ray.cpp launchers/spark.cpp launchers/table.cpp
  programs/device_choice.cpp programs/exemptions.cpp programs/model_servers.cpp
  schedulers/allocation.cpp schedulers/slurm.cpp
  vendors/amd.cpp vendors/amd_grammar.cpp vendors/nvidia.cpp vendors/table.cpp)
