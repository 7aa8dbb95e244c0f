"""The files in /sys and /dev that AMD's kernel driver would make, for tests/amd_double.

A node is a list of cards in the kernel's order, such as "mi300x:bus=0x85,mi250x:denied". A card may have:

  bus=N      its PCI bus          numa=N   its NUMA node            id=N     its unique id, which may be 0
  parts=N    partitions           used=N   MiB in use               hive=N   it has xGMI to the cards of the same N
  absent     no render node       denied   by a device cgroup       private  only root may open it
  only=N     the other partitions have no render node, as in a container
"""

import os
from dataclasses import dataclass

# The PCI device, the instruction set, the compute units, the chiplets and the GiB.
MODELS = {
    "mi300x": (0x74A1, 90402, 304, 8, 192),
    "mi250x": (0x7408, 90010, 110, 1, 64),
    "rx6400": (0x743F, 100304, 12, 1, 4),
    "apu": (0x1638, 90012, 8, 1, 16),
    "halo": (0x1586, 110501, 40, 1, 96),
}
# These are in processors. Their PCI device reports only the memory that is set aside for them.
CARVE_OUTS = {"apu": 512 << 20, "halo": 512 << 20}
KFD = "sys/devices/virtual/kfd/kfd"
PCI_LINK, XGMI_LINK = 2, 11


@dataclass
class Gpu:
    model: str
    options: dict
    node: int
    part: int

    def option(self, name, default=0):
        return int(self.options.get(name, str(default)), 0)

    @property
    def kernel_id(self):
        return 1000 + self.node

    @property
    def is_absent(self):
        return "absent" in self.options or self.option("only", self.part) != self.part

    @property
    def bus_id(self):
        return f"0000:{self.option('bus'):02x}:00.0"


def parse(description):
    gpus = []
    for number, card in enumerate(description.split(",")):
        model, *words = card.split(":")
        options = {"bus": str(5 + 0x10 * number), "id": str(0xA0A0A0A0A0A0A0A0 + number * 0x0101010101010101)}
        options.update((word.partition("=")[0], word.partition("=")[2] or "1") for word in words)
        gpus += [Gpu(model, options, len(gpus) + 1 + part, part) for part in range(int(options.get("parts", 1)))]
    return gpus


class Tree:
    def __init__(self, root):
        self.root = root

    def write(self, path, text="", **properties):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("".join(f"{name} {value}\n" for name, value in properties.items()) or f"{text}\n")
        return file

    def link(self, path, target):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).symlink_to(os.path.relpath(target, os.path.dirname(path)))

    def device(self, path, major, minor, mode=0o666):
        file = self.write(path)
        os.truncate(file, os.makedev(major, minor))
        file.chmod(0o1000 | mode)

    def links(self, node, targets):
        for number, (target, kind) in enumerate(targets):
            self.write(
                f"{KFD}/topology/nodes/{node}/io_links/{number}/properties",
                **{"type": kind, "node_from": node, "node_to": target, "weight": 15 if kind == XGMI_LINK else 20},
                **{"min_bandwidth": 64000, "max_bandwidth": 64000, "flags": 1},
            )


def write_processor(tree, gpus):
    node = f"{KFD}/topology/nodes/0"
    tree.write(f"{node}/gpu_id", 0)
    tree.write(f"{node}/name")
    tree.write(
        f"{node}/properties", cpu_cores_count=os.cpu_count(), simd_count=0, mem_banks_count=1, io_links_count=len(gpus)
    )
    tree.write(f"{node}/mem_banks/0/properties", heap_type=0, size_in_bytes=16 << 30, width=64)
    tree.links(0, [(gpu.node, PCI_LINK) for gpu in gpus])


def write_kfd_node(tree, gpu, gpus):
    pci_device, target, units, chiplets, gibibytes = MODELS[gpu.model]
    parts, node = gpu.option("parts", 1), f"{KFD}/topology/nodes/{gpu.node}"
    peers = [other for other in gpus if other is not gpu and other.option("hive") == gpu.option("hive")]
    tree.write(f"{node}/gpu_id", gpu.kernel_id)
    tree.write(f"{node}/name", "ip discovery")
    place = {"location_id": gpu.option("bus") << 8 | gpu.part, "domain": 0, "drm_render_minor": 127 + gpu.node}
    identity = {
        "vendor_id": 0x1002,
        "device_id": pci_device,
        "unique_id": gpu.option("id"),
        "gfx_target_version": target,
    }
    engines = {
        "simd_count": units * 4 // parts,
        "simd_per_cu": 4,
        "simd_id_base": 0x80001000 + gpu.node * 1024,
        "array_count": 32 // parts if chiplets > 1 else 8,
        "simd_arrays_per_engine": 1,
        "cu_per_simd_array": 10 if chiplets > 1 else 14,
        "num_xcc": max(chiplets // parts, 1),
        "max_waves_per_simd": 8,
        "wave_front_size": 64,
        "lds_size_in_kb": 64,
        "max_slots_scratch_cu": 32,
        "num_sdma_engines": 2,
        "num_sdma_xgmi_engines": 6,
        "num_sdma_queues_per_engine": 8,
        "num_cp_queues": 24,
        "max_engine_clk_fcompute": 2100,
        "fw_version": 177,
        "sdma_fw_version": 24,
        "capability": 0x2280,
    }
    counts = {"cpu_cores_count": 0, "mem_banks_count": 1, "caches_count": 1, "io_links_count": 1 + len(peers)}
    tree.write(f"{node}/properties", **counts, **place, **identity, **engines, hive_id=77 + gpu.option("hive"))
    tree.write(f"{node}/mem_banks/0/properties", heap_type=1, size_in_bytes=(gibibytes << 30) // parts, width=8192)
    cache = {"processor_id_low": engines["simd_id_base"], "level": 1, "size": 32, "cache_line_size": 128, "type": 9}
    tree.write(f"{node}/caches/0/properties", **cache, sibling_map=1)
    tree.links(gpu.node, [(0, PCI_LINK), *((peer.node, XGMI_LINK) for peer in peers)])


def write_device(tree, gpu):
    pci_device, *_, gibibytes = MODELS[gpu.model]
    # A card's first partition is its PCI device, and the others are devices of the platform.
    device = f"sys/devices/platform/amdgpu_xcp_{gpu.node}" if gpu.part else f"sys/devices/pci0000:00/{gpu.bus_id}"
    if not gpu.part:
        attributes = {
            **dict.fromkeys(["vendor", "subsystem_vendor"], "0x1002"),
            **dict.fromkeys(["device", "subsystem_device"], hex(pci_device)),
            "revision": "0x00",
            "class": "0x038000",
            "uevent": f"DRIVER=amdgpu\nPCI_SLOT_NAME={gpu.bus_id}",
            "numa_node": gpu.option("numa"),
            "mem_info_vram_total": CARVE_OUTS.get(gpu.model, gibibytes << 30),
            "mem_info_vram_used": gpu.option("used", 10) << 20,
            "gpu_busy_percent": 90 if "used" in gpu.options else 0,
            **({} if gpu.model in CARVE_OUTS else {"mem_busy_percent": 0}),
        }
        for name, value in attributes.items():
            tree.write(f"{device}/{name}", value)
        tree.link(f"{device}/subsystem", "sys/bus/pci")
        tree.link(f"sys/bus/pci/devices/{gpu.bus_id}", device)
    for name, minor in ((f"card{gpu.node - 1}", gpu.node - 1), (f"renderD{127 + gpu.node}", 127 + gpu.node)):
        tree.write(f"{device}/drm/{name}/uevent", f"MAJOR=226\nMINOR={minor}\nDEVNAME=dri/{name}")
        tree.link(f"{device}/drm/{name}/device", device)
        tree.link(f"sys/class/drm/{name}", f"{device}/drm/{name}")
        tree.link(f"sys/dev/char/226:{minor}", f"{device}/drm/{name}")
        if not gpu.is_absent:
            mode = 0o444 if "denied" in gpu.options else 0o600 if "private" in gpu.options else 0o666
            tree.device(f"dev/dri/{name}", 226, minor, mode)


def write_amd_files(root, description):
    """Returns the GPUs that root can open, in the order of the bus, which is amd-smi's."""
    tree, gpus = Tree(root), parse(description)
    tree.write(f"{KFD}/topology/generation_id", 1)
    tree.write(f"{KFD}/topology/system_properties", platform_oem=0, platform_id=0, platform_rev=0)
    tree.write("sys/module/amdgpu/initstate", "live")
    tree.link("sys/class/kfd/kfd", KFD)
    tree.device("dev/kfd", 238, 0)
    (root / KFD / "proc").mkdir()
    (root / KFD / "proc").chmod(0o777)
    write_processor(tree, gpus)
    for gpu in gpus:
        write_kfd_node(tree, gpu, gpus)
        write_device(tree, gpu)
    usable = [gpu for gpu in gpus if not gpu.is_absent and "denied" not in gpu.options]
    return sorted(usable, key=lambda gpu: (gpu.option("bus"), gpu.part))
