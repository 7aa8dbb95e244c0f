// On AMD's GPUs, Ray writes HIP's list, but Ray Train finds a worker's device in CUDA's. It writes that only
// when it widens the lists, which gpushim switches off.
#pragma once

namespace gpushim::amd {

// Called at load. In a Python worker of Ray's, CUDA's list then becomes a copy of HIP's as the worker is
// given a rank. Ray 2.48 refuses to start a task beside both lists, so other workers are left alone.
void help_ray_train();

}  // namespace gpushim::amd
