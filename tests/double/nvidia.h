// The headers of NVIDIA's open kernel module that the double is written against. scripts/setup fetches them.
#pragma once

// The others need these first.
#include <nvmisc.h>
#include <nvstatus.h>
#include <nvtypes.h>

#include <alloc/alloc_channel.h>
#include <class/cl0080.h>
#include <class/cl2080.h>
#include <class/cl90f1.h>
#include <class/cla06fsubch.h>
#include <class/clc56f.h>
#include <class/clc637.h>
#include <class/clc6b5.h>
#include <class/clc6c0.h>
#include <class/clc86f.h>
#include <ctrl/ctrl0000/ctrl0000client.h>
#include <ctrl/ctrl0000/ctrl0000gpu.h>
#include <ctrl/ctrl0000/ctrl0000gsync.h>
#include <ctrl/ctrl0000/ctrl0000syncgpuboost.h>
#include <ctrl/ctrl0000/ctrl0000system.h>
#include <ctrl/ctrl0080.h>
#include <ctrl/ctrl2080.h>
#include <ctrl/ctrl83de.h>
#include <ctrl/ctrl906f.h>
#include <ctrl/ctrl9096.h>
#include <ctrl/ctrla06c.h>
#include <ctrl/ctrla06f.h>
#include <ctrl/ctrlc36f.h>
#include <ctrl/ctrlc637.h>
#include <ctrl/ctrlc638.h>
#include <ctrl/ctrlcb33.h>
#include <nv-ioctl-numa.h>
#include <nv-ioctl.h>
#include <nv-unix-nvos-params-wrappers.h>
#include <nv_escape.h>
#include <nvos.h>
#include <uvm_linux_ioctl.h>

// The number of every class. It defines those that the headers above have not.
#include <g_allclasses.h>
