// What the CUDA driver, or HIP, tells this process, asked as any program would.
#pragma once

#include <string>
#include <vector>

#include "commands/common/output.h"
#include "model/vendor.h"

namespace gpushim::cli {

struct DriverDevice {
  std::string name;
  std::string uuid;
  std::string bus_id;
};

struct DriverReport {
  std::string load_error;  // dlerror's text when there is no driver
  std::string library;
  int cuda_version = 0;
  int init_result = 0;
  std::string init_error;  // the result's name
  std::vector<DriverDevice> devices;
};

// Starts the vendor's runtime in this process.
DriverReport ask_driver(const Vendor& vendor);
// "13.2" for 13020
std::string describe_cuda_version(int version);

}  // namespace gpushim::cli
