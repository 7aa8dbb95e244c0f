#include "objects.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <map>

#include "engine.h"
#include "processes.h"

namespace kernel_double {
namespace {

using Objects = std::map<Name, Object>;

// A client's handle holds its process's slot, so that any process can find the client's objects.
constexpr NvHandle kFirstClient = 0xc1000000;
constexpr NvU32 kClientsPerSlot = 1 << 12;
constexpr NvHandle kFirstChosenHandle = 0xcaf00000;
constexpr NvU64 kAddressSpaceSize = NvU64{1} << 49;

// The start of an object's file. The object's bytes follow on the next page.
struct FileHeader {
  NvU32 class_id;
  std::optional<NvU32> gpu_index;
  NvU32 instance;
  NvU64 size;
};

std::string path_of(Name name) {
  return directory_of_slot(name.client / kClientsPerSlot % kSlots) + "/" + std::to_string(name.client) + "." +
         std::to_string(name.handle);
}

bool map_memory(const File& file, Object& object) {
  if (object.size == 0) return true;
  auto* bytes = static_cast<char*>(file.map(object.size, getpagesize()));
  if (bytes == nullptr) return false;
  object.memory = Memory(bytes, [size = object.size](char* start) { munmap(start, size); });
  return true;
}

bool create_file(Name name, Object& object) {
  const File file(path_of(name), O_RDWR | O_CREAT);
  const FileHeader header = {object.class_id, object.gpu ? std::optional(object.gpu->index) : std::nullopt,
                             object.instance, object.size};
  return write(file.fd(), &header, sizeof header) == sizeof header &&
         ftruncate(file.fd(), static_cast<off_t>(getpagesize() + object.size)) == 0 &&
         map_memory(file, object);
}

std::optional<Object> read_file(Name name) {
  const File file(path_of(name), O_RDWR);
  FileHeader header = {};
  if (read(file.fd(), &header, sizeof header) != sizeof header) return std::nullopt;
  Object object = {.class_id = header.class_id,
                   .gpu = header.gpu_index ? &gpus()[*header.gpu_index] : nullptr,
                   .instance = header.instance,
                   .size = header.size};
  return map_memory(file, object) ? std::optional(object) : std::nullopt;
}

bool is_channel(const Object& object) {
  return object.class_id == VOLTA_CHANNEL_GPFIFO_A || object.class_id == TURING_CHANNEL_GPFIFO_A ||
         object.class_id == AMPERE_CHANNEL_GPFIFO_A || object.class_id == HOPPER_CHANNEL_GPFIFO_A;
}

bool is_compute(const Object& object) {
  return object.class_id == object.gpu->model->architecture.compute_class;
}

bool is_3d(const Object& object) {
  return object.class_id == TURING_A || object.class_id == AMPERE_A || object.class_id == ADA_A ||
         object.class_id == HOPPER_A;
}

void add_to_usage(NvHandle client, Object& object) {
  if (object.gpu == nullptr) return;
  object.is_counted = true;
  Usage& usage = own_usage(*object.gpu);
  if (object.class_id == NV01_MEMORY_LOCAL_USER) usage.bytes += object.size;
  if (is_compute(object) && usage.compute_objects++ == 0) {
    usage.instance = instance_of(client, *object.gpu);
    log_context("context",
                usage.instance != 0 ? object.gpu->instance_uuid(usage.instance) : object.gpu->uuid());
  }
  if (is_3d(object)) log_context("graphics", object.gpu->uuid());
}

void remove_from_usage(const Object& object) {
  if (!object.is_counted) return;
  Usage& usage = own_usage(*object.gpu);
  if (object.class_id == NV01_MEMORY_LOCAL_USER) usage.bytes -= object.size;
  if (is_compute(object)) --usage.compute_objects;
}

NV_STATUS store(Name name, Object object) {
  if (!create_file(name, object)) return NV_ERR_NO_MEMORY;
  add_to_usage(name.client, object);
  the<Objects>()[name] = std::move(object);
  return NV_OK;
}

NV_STATUS allocate_client(NvHandle& handle) {
  const NvHandle first = kFirstClient + own_slot() * kClientsPerSlot;
  for (handle = first; handle < first + kClientsPerSlot; ++handle) {
    if (find_object({handle, handle}) == nullptr)
      return store({handle, handle}, {.class_id = NV01_ROOT_CLIENT});
  }
  return NV_ERR_INSUFFICIENT_RESOURCES;
}

NV_STATUS set_up_device(Object& device, const NV0080_ALLOC_PARAMETERS& parameters) {
  if (parameters.deviceId >= gpus().size()) return NV_ERR_INVALID_ARGUMENT;
  device.gpu = &gpus()[parameters.deviceId];
  return is_attached(*device.gpu) ? NV_OK : NV_ERR_INVALID_ARGUMENT;
}

NV_STATUS set_up_subscription(Object& subscription, const NVC637_ALLOCATION_PARAMETERS& parameters) {
  if (subscription.gpu == nullptr || !subscription.gpu->mig_instances) return NV_ERR_NOT_SUPPORTED;
  if (parameters.swizzId == NVC637_DEVICE_LEVEL_SWIZZID) return NV_OK;
  subscription.instance = parameters.swizzId;
  return subscription.gpu->has_instance(parameters.swizzId) ? NV_OK : NV_ERR_INVALID_ARGUMENT;
}

NV_STATUS set_up_memory(Object& memory, NV_MEMORY_ALLOCATION_PARAMS& parameters) {
  if (memory.gpu == nullptr) return NV_ERR_INVALID_OBJECT_PARENT;
  // The kernel gives whole pages. On a card they are by default huge for whatever fills one.
  constexpr NvU64 kHugePage = 2 << 20;
  const bool is_huge_by_default = FLD_TEST_DRF(OS32, _ATTR, _PAGE_SIZE, _DEFAULT, parameters.attr) &&
                                  memory.class_id == NV01_MEMORY_LOCAL_USER && parameters.size >= kHugePage;
  if (is_huge_by_default || FLD_TEST_DRF(OS32, _ATTR, _PAGE_SIZE, _HUGE, parameters.attr))
    parameters.size = (parameters.size + kHugePage - 1) / kHugePage * kHugePage;
  memory.size = parameters.size;
  parameters.limit = parameters.size - 1;
  const bool fits = memory.class_id == NV01_MEMORY_SYSTEM || memory.size <= free_bytes(*memory.gpu);
  return fits ? NV_OK : NV_ERR_NO_MEMORY;
}

NV_STATUS set_up_address_space(NV_VASPACE_ALLOCATION_PARAMETERS& parameters) {
  if (parameters.vaSize == 0) parameters.vaSize = kAddressSpaceSize;
  return NV_OK;
}

// Most classes need nothing but their place in the tree.
NV_STATUS set_up(Name name, Object& object, void* parameters) {
  if (is_channel(object))
    return open_channel(name, object.gpu, *static_cast<NV_CHANNEL_ALLOC_PARAMS*>(parameters));
  switch (object.class_id) {
    case NV01_DEVICE_0: return set_up_device(object, *static_cast<NV0080_ALLOC_PARAMETERS*>(parameters));
    case AMPERE_SMC_PARTITION_REF:
      return set_up_subscription(object, *static_cast<NVC637_ALLOCATION_PARAMETERS*>(parameters));
    case NV01_MEMORY_SYSTEM:
    case NV01_MEMORY_LOCAL_USER:
      return set_up_memory(object, *static_cast<NV_MEMORY_ALLOCATION_PARAMS*>(parameters));
    case FERMI_VASPACE_A:
      return set_up_address_space(*static_cast<NV_VASPACE_ALLOCATION_PARAMETERS*>(parameters));
    default: return NV_OK;
  }
}

}  // namespace

Object* find_object(Name name) {
  const auto found = the<Objects>().find(name);
  return found != the<Objects>().end() ? &found->second : nullptr;
}

NvU32 instance_of(NvHandle client, const Gpu& gpu) {
  for (const auto& [name, object] : the<Objects>()) {
    if (name.client == client && object.gpu == &gpu && object.instance != 0) return object.instance;
  }
  return 0;
}

NV_STATUS allocate_object(NvHandle client, NvHandle parent, NvHandle& handle, NvU32 class_id,
                          void* parameters) {
  if (class_id == NV01_ROOT || class_id == NV01_ROOT_CLIENT) return allocate_client(handle);
  const Object* above = find_object({client, parent});
  if (above == nullptr) return NV_ERR_INVALID_OBJECT_PARENT;
  if (handle == 0) handle = kFirstChosenHandle + fresh_number();
  if (find_object({client, handle}) != nullptr) return NV_ERR_INSERT_DUPLICATE_NAME;
  Object object = {.class_id = class_id, .parent = parent, .gpu = above->gpu};
  const NV_STATUS status = set_up({client, handle}, object, parameters);
  return status == NV_OK ? store({client, handle}, std::move(object)) : status;
}

NV_STATUS duplicate_object(Name original, NvHandle client, NvHandle parent, NvHandle& handle) {
  const Object* own = find_object(original);
  std::optional<Object> copy = own != nullptr ? *own : read_file(original);
  if (!copy) return NV_ERR_INVALID_OBJECT_HANDLE;
  if (handle == 0) handle = kFirstChosenHandle + fresh_number();
  if (link(path_of(original).c_str(), path_of({client, handle}).c_str()) != 0)
    return NV_ERR_INSERT_DUPLICATE_NAME;
  copy->parent = parent;
  copy->is_counted = false;
  the<Objects>()[{client, handle}] = std::move(*copy);
  return NV_OK;
}

NV_STATUS free_object(Name name) {
  const Object* object = find_object(name);
  if (object == nullptr) return NV_ERR_OBJECT_NOT_FOUND;
  std::vector<Name> children;
  for (const auto& [other_name, other] : the<Objects>()) {
    if (other_name.client == name.client && other.parent == name.handle) children.push_back(other_name);
  }
  for (const Name child : children) free_object(child);
  if (is_channel(*object)) close_channel(name);
  remove_from_usage(*object);
  unlink(path_of(name).c_str());
  the<Objects>().erase(name);
  return NV_OK;
}

void disown_objects() {
  for (auto& [name, object] : the<Objects>()) object.is_counted = false;
}

NvU32 fresh_number() {
  static NvU32 last = 0;
  return ++last;
}

}  // namespace kernel_double
