// NVIDIA's EGL and Vulkan, asked through their loaders as any program would.
#include <fmt/format.h>

#include "base/loader.h"
#include "commands/doctor/asking_child.h"
#include "commands/doctor/examination.h"
#include "node/nvidia/graphics.h"

namespace gpushim::cli {
namespace {

Span<Uuid> ask_egl() {
  egl::GetProcAddress get = nullptr;
  void* library = loader::open("libEGL.so.1");
  if (library == nullptr || !loader::resolve(library, "eglGetProcAddress", get)) return {};
  return egl::list_devices(arena(), get).uuids;
}

Span<Uuid> ask_vulkan() {
  vulkan::GetProcAddress get = nullptr;
  void* library = loader::open("libvulkan.so.1");
  if (library == nullptr || !loader::resolve(library, "vkGetInstanceProcAddr", get)) return {};
  const vulkan::InstanceInfo info{.extension_count = 1, .extensions = &vulkan::kPropertiesExtension};
  vulkan::Instance instance = nullptr;
  const auto create = reinterpret_cast<vulkan::CreateInstance>(get(nullptr, "vkCreateInstance"));
  if (create(&info, nullptr, &instance) != vulkan::kSuccess) return {};
  return vulkan::list_devices(arena(), get, instance).uuids;
}

struct GraphicsApi {
  const char* name;
  const char* driver;
  Span<Uuid> (*ask)();
};
constexpr GraphicsApi kGraphicsApis[] = {{"EGL", "libEGL_nvidia.so.0", ask_egl},
                                         {"Vulkan", "libGLX_nvidia.so.0", ask_vulkan}};

// Inside a job the drivers are asked as its programs would ask, since Vulkan's opens a context on its first
// GPU.
bool is_in_bound_job(const Examination& e) {
  const Facts& facts = e.preview.facts;
  return library_is_loaded() && facts.plan.action == Action::keep && e.preview.assignment.is_assigned() &&
         facts.pool.identified();
}

std::vector<std::string> gpus_to_render_on(const Examination& e) {
  std::vector<std::string> uuids;
  if (is_in_bound_job(e)) {
    for (const int position : e.preview.assignment.positions)
      uuids.emplace_back(e.preview.facts.pool[position].gpu->full_uuid());
  } else if (e.driver) {
    for (const DriverDevice& device : e.driver->devices) uuids.push_back(device.uuid);
  }
  return uuids;
}

}  // namespace

std::vector<GraphicsReport> ask_graphics_drivers(const Examination& e, int64_t time_limit) {
  std::vector<GraphicsReport> reports;
  if (is_simulated() || e.visible_gpus() == 0) return reports;
  for (const GraphicsApi& api : kGraphicsApis) {
    const ChildAnswer answer = ask_in_child(time_limit, [&] {
      if (!is_in_bound_job(e)) switch_gpushim_off();
      if (loader::open(api.driver) == nullptr) return nlohmann::json();
      nlohmann::json uuids = nlohmann::json::array();
      for (const Uuid& uuid : api.ask()) uuids.push_back("GPU-" + std::string(uuid));
      return uuids;
    });
    if (answer.value && answer.value->is_null()) continue;
    GraphicsReport& report = reports.emplace_back(GraphicsReport{api.name, answer.value.has_value()});
    const nlohmann::json listed = answer.value.value_or(nlohmann::json::array());
    for (const std::string& uuid : gpus_to_render_on(e))
      (contains(listed, uuid) ? report.found : report.missing).push_back(uuid);
  }
  return reports;
}

// Only a note, since most jobs never render.
void check_graphics(const Examination& e, Findings& findings) {
  std::vector<std::string> faults;
  bool has_instance = false;
  for (const GraphicsReport& report : e.graphics) {
    if (report.missing.empty()) continue;
    has_instance |=
        std::ranges::any_of(report.missing, [](string_view uuid) { return has_prefix(uuid, "MIG-"); });
    faults.push_back(report.has_answered
                         ? fmt::format("{} has no device for {}", report.api, fmt::join(report.missing, ", "))
                         : report.api + "'s driver hangs or crashes");
  }
  if (faults.empty()) return;
  findings.add({Severity::note, "no-graphics-device", fmt::format("{}", fmt::join(faults, "; ")),
                "A job that renders there fails, or falls back on a software renderer.",
                has_instance ? "gpushim run --devices N ...   # where N is a whole GPU, and no MIG instance"
                             : "sudo apt install libegl1 libvulkan1 nvidia-egl-icd nvidia-vulkan-icd   # and "
                               "upgrade a driver that gives no UUIDs"});
}

}  // namespace gpushim::cli
