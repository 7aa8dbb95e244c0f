// Starts ROCr on the process's own GPUs, and lets HIP and OpenCL find them there.
//
// ROCr's list is in the environment only while it starts. HIP and OpenCL have read theirs before that, and
// its numbers count in the whole machine. So they are shown each GPU at the position that their list names.
#pragma once

#include "interpose/amd/rocr.h"

namespace gpushim::amd {

Status init(Status (*next)(), const void* caller);
Status iterate_agents(Status (*next)(AgentVisitor, void*), AgentVisitor visit, void* data);
// As in GpuAgent, for one of HIP's device numbers.
int device_of_hips(int number);

}  // namespace gpushim::amd
