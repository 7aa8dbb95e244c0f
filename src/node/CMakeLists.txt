add_guest_library(node USES known system cuda_headers SOURCES
  amd/discovery.cpp amd/reader.cpp
  lineage.cpp nics.cpp node_reader.cpp observe.cpp vendor_readers.cpp
  nvidia/discovery.cpp nvidia/driver.cpp nvidia/nvml.cpp nvidia/reader.cpp
  system/cpus.cpp system/helper.cpp system/mps.cpp system/pci.cpp system/process.cpp system/user_names.cpp)
