add_guest_library(node USES known system cuda_headers SOURCES
  lineage.cpp node_reader.cpp observe.cpp vendor_readers.cpp
  amd/discovery.cpp amd/reader.cpp
  nvidia/discovery.cpp nvidia/driver.cpp nvidia/graphics.cpp nvidia/nvml.cpp nvidia/reader.cpp
  system/cpus.cpp system/helper.cpp system/mps.cpp system/pci.cpp system/process.cpp system/user_names.cpp)
