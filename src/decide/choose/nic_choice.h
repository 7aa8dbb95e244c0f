// Which network ports a rank should use, and how its MPI library is told.
#pragma once

#include "model/environment.h"
#include "model/pool.h"

namespace gpushim {

constexpr string_view kUcxDevices = "UCX_NET_DEVICES";
constexpr string_view kCrayNicPolicy = "MPICH_OFI_NIC_POLICY";

// The nearest port for each of the `own` GPUs, with commas between. `earlier` is the GPUs of the node's
// earlier ranks. GPUs that are equally near to several ports take them in turn.
string_view choose_nic_ports(Arena& arena, Span<NicPort> ports, Span<PoolEntry> own, Span<PoolEntry> earlier);

}  // namespace gpushim
