#!/usr/bin/env bash
# Usage: boot.sh ROOT BUILD TOOLS 595|535 front|no-front COMMAND...
#
# Makes a node of the files that write_node has put in ROOT, and runs the command on it. Start it as the first
# process of new mount, network, PID, IPC and UTS namespaces. NVIDIA's driver is installed only in there, since
# anywhere else it would make device files on the host.
set -euo pipefail
root=$1 built=$2/tests/double tools=$3 driver=$4 front=$5
shift 5
# shellcheck source=tests/double/booting.sh
source "$(dirname "$0")/booting.sh"
shared=$dev/double

make_shared_directory() {
  mkdir -p "$shared"/{bin,lib,real,sys}
  mkdir -m 777 "$shared/processes"
  cp "$root/description" "$built/libnvidia_double.so" "$shared"
  cp -a "$root/sys/devices" "$shared/sys"
  bind_file "$root/contexts" "$shared/contexts"
  if [[ -e $root/trace ]]; then bind_file "$root/trace" "$shared/trace"; fi
}

# Only libcuda and its compilers come in release 595. NVML, the programs, OpenCL, EGL and Vulkan are always those of 535.
choose_driver() {
  ln -s "$tools"/{driver-535,graphics}/bin/* "$shared/bin"
  ln -s "$tools"/{driver-535,graphics}/lib/* "$shared/lib"
  if [[ $driver == 595 ]]; then ln -sf "$tools"/driver/cuda-compat/lib*.so.? "$shared/lib"; fi
  if [[ $front == front ]]; then
    mv "$shared/lib/libcuda.so.1" "$shared/real"
    cp "$built/libclock_front.so" "$shared/lib/libcuda.so.1"
  fi
  ln -s libcuda.so.1 "$shared/lib/libcuda.so"
}

mount_kernel_files() {
  local path
  for path in proc/driver proc/devices sys/bus/pci/devices sys/module; do mount --bind "$root/$path" "/$path"; done
  mount --no-mtab --move "$dev" /dev
}

# The libraries go where the loader finds them without a variable. /etc can be changed, for this node alone.
install_driver() {
  local libraries=/usr/lib/x86_64-linux-gnu etc=/dev/double/etc
  mount -t overlay -o "lowerdir=/dev/double/lib:$libraries" none $libraries
  mkdir $etc $etc.work
  cp -r "$tools/driver-535/etc/OpenCL" $etc
  cp -r "$tools"/graphics/usr/share/{glvnd,vulkan} $etc
  echo /dev/double/libnvidia_double.so >$etc/ld.so.preload
  mount -t overlay -o "lowerdir=/etc,upperdir=$etc,workdir=$etc.work" none /etc
}

make_devices
make_shared_directory
choose_driver
mount_kernel_files
install_driver
exec "$(dirname "$0")/../support/sandbox.sh" "$@"
