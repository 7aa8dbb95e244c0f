#include "interpose/host/python.h"

#include <dlfcn.h>

#include <atomic>

#include "base/loader.h"
#include "base/sys.h"
#include "bind/environ.h"
#include "decide/choose/nic_choice.h"
#include "interpose/host/threads.h"
#include "known/programs/device_choice.h"
#include "known/vendors/table.h"
#include "model/vendor.h"

namespace gpushim::python {
namespace {

struct Object;

// CPython's C API, found in the host.
struct Api {
  int (*is_initialized)();
  void* (*attached_thread)();
  void* (*this_thread)();
  int (*take_gil)();
  void (*release_gil)(int);
  int (*add_pending_call)(int (*)(void*), void*);
  Object* (*sys_attribute)(const char*);
  Object* (*dict_get_by_name)(Object*, const char*);
  Object* (*dict_get)(Object*, Object*);
  int (*dict_set)(Object*, Object*, Object*);
  int (*dict_delete)(Object*, Object*);
  Object* (*module_dict)(Object*);
  Object* (*make_bytes)(const char*, ssize_t);
  const char* (*bytes_text)(Object*);
  Object* (*tuple_item)(Object*, ssize_t);
  void (*drop)(Object*);
  void (*fetch_error)(Object**, Object**, Object**);
  void (*restore_error)(Object*, Object*, Object*);
  int (*add_audit_hook)(int (*)(const char*, Object*, void*), void*);
};

// Long enough for a busy interpreter to pass the GIL on; the update still happens if it takes longer.
constexpr int64_t kPatience = 2 * sys::kSecond;

std::atomic<const Api*> found_api;
std::atomic<VariableListener> variable_listener;
std::atomic<unsigned> updates_by_thread;

const Api* find_api() {
  if (const Api* known = found_api.load()) return known;
  const auto find = [](const char* name, auto*& function) {
    return loader::resolve(RTLD_DEFAULT, name, function);
  };
  Api api{};
  const bool complete =
      find("Py_IsInitialized", api.is_initialized) &&
      (find("PyThreadState_GetUnchecked", api.attached_thread) ||
       find("_PyThreadState_UncheckedGet", api.attached_thread)) &&
      find("PyGILState_GetThisThreadState", api.this_thread) && find("PyGILState_Ensure", api.take_gil) &&
      find("PyGILState_Release", api.release_gil) && find("Py_AddPendingCall", api.add_pending_call) &&
      find("PySys_GetObject", api.sys_attribute) && find("PyDict_GetItemString", api.dict_get_by_name) &&
      find("PyDict_GetItem", api.dict_get) && find("PyDict_SetItem", api.dict_set) &&
      find("PyDict_DelItem", api.dict_delete) && find("PyModule_GetDict", api.module_dict) &&
      find("PyBytes_FromStringAndSize", api.make_bytes) && find("PyBytes_AsString", api.bytes_text) &&
      find("PyTuple_GetItem", api.tuple_item) && find("Py_DecRef", api.drop) &&
      find("PyErr_Fetch", api.fetch_error) && find("PyErr_Restore", api.restore_error);
  if (!complete) return nullptr;
  find("PySys_AddAuditHook", api.add_audit_hook);  // since 3.8

  static Api storage;
  static std::atomic_flag claimed;
  if (!claimed.test_and_set()) {
    storage = api;
    found_api = &storage;
  }
  while (found_api.load() == nullptr) sys::sleep(1000);
  return &storage;
}

int on_audit_event(const char* event, Object* arguments, void* listener) {
  if (event[0] != 'o' || string_view(event) != "os.putenv") return 0;
  const Api& api = *found_api;
  const char* name = api.bytes_text(api.tuple_item(arguments, 0));
  const char* value = api.bytes_text(api.tuple_item(arguments, 1));
  if (name != nullptr && value != nullptr) reinterpret_cast<VariableListener>(listener)(name, value);
  return 0;
}

// With the GIL held. This edits posix.environ, the dictionary behind os.environ, and runs no Python code:
// that could pass the GIL to a thread that then blocks on a lock of our caller's.
int update_now(void* /*unused*/) {
  const Api& api = *found_api;
  Object* error[3] = {};
  api.fetch_error(&error[0], &error[1], &error[2]);
  Object* modules = api.sys_attribute("modules");
  Object* posix = modules != nullptr ? api.dict_get_by_name(modules, "posix") : nullptr;
  Object* members = posix != nullptr ? api.module_dict(posix) : nullptr;
  Object* variables = members != nullptr ? api.dict_get_by_name(members, "environ") : nullptr;

  const Environment environment = current_environment();
  sys::Scratch arena;
  List<string_view> names(arena, {{kAssignmentVariable, kJaxDevices, kUcxDevices, kCrayNicPolicy}});
  for (const Vendor* vendor : vendors()) {
    for (string_view rest = vendor->variables; !rest.empty();) names.push(take_until(rest, ' '));
  }
  for (const string_view name : names) {
    const auto bytes = [&](string_view text) {
      return api.make_bytes(text.data(), static_cast<ssize_t>(text.size()));
    };
    Object* key = variables != nullptr ? bytes(name) : nullptr;
    if (key == nullptr) break;
    if (const Value value = environment.find(name)) {
      Object* item = bytes(*value);
      if (item != nullptr) api.dict_set(variables, key, item);
      api.drop(item);
    } else if (api.dict_get(variables, key) != nullptr) {
      api.dict_delete(variables, key);
    }
    api.drop(key);
  }
  static bool listening = false;
  if (variable_listener.load() != nullptr && api.add_audit_hook != nullptr &&
      !std::exchange(listening, true)) {
    api.add_audit_hook(on_audit_event, reinterpret_cast<void*>(variable_listener.load()));
  }
  api.restore_error(error[0], error[1], error[2]);
  return 0;
}

void* update_on_own_thread(void* /*unused*/) {
  const Api& api = *found_api;
  if (api.is_initialized() != 0) {
    const int state = api.take_gil();
    update_now(nullptr);
    api.release_gil(state);
  }
  ++updates_by_thread;
  return nullptr;
}

// Waiting for the GIL here could be for ever: its holder may be waiting for this very call.
void update_through_thread() {
  const unsigned before = updates_by_thread;
  if (!threads::start(update_on_own_thread)) return;
  const int64_t deadline = sys::now() + kPatience;
  while (updates_by_thread == before && sys::now() < deadline) sys::sleep(sys::kMillisecond / 5);
}

}  // namespace

void update_environ() {
  const Api* api = find_api();
  if (api == nullptr || api->is_initialized() == 0) return;
  void* const own_state = api->this_thread();
  if (own_state != nullptr && api->attached_thread() == own_state) {
    update_now(nullptr);
    return;
  }
  // A pending call runs before the main thread's next line of Python, and on no other thread.
  const bool on_main_thread = sys::call(SYS_gettid) == sys::pid();
  if (!on_main_thread || own_state == nullptr || api->add_pending_call(update_now, nullptr) != 0) {
    update_through_thread();
  }
}

void listen_for_variables(VariableListener listener) { variable_listener = listener; }

void listen_from_start(VariableListener listener) {
  const Api* api = find_api();
  if (api != nullptr && api->add_audit_hook != nullptr && api->is_initialized() == 0)
    api->add_audit_hook(on_audit_event, reinterpret_cast<void*>(listener));
}

}  // namespace gpushim::python
