add_guest_library(bind USES decide lease SOURCES
  apply.cpp directory_leases.cpp environ.cpp job_descriptor.cpp mps_client.cpp saved_descriptor.cpp)
