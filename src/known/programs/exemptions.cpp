#include "known/programs/exemptions.h"

#include "known/vendors/table.h"
#include "model/name_patterns.h"
#include "model/vendor.h"

namespace gpushim {
namespace {

constexpr string_view kDisplayServers =
    "X Xorg Xwayland Xvnc gnome-shell gnome-remote-desktop-daemon kwin_x11 kwin_wayland plasmashell cinnamon "
    "mutter sway weston Hyprland nxnode.bin";
bool is_built_in(string_view program) {
  const auto is_its_service = [&](const Vendor* vendor) { return names_program(vendor->services, program); };
  return has_word(kDisplayServers, program) || std::ranges::any_of(vendors(), is_its_service);
}

}  // namespace

bool is_exempt(const Program& program, string_view also) {
  bool is_named = false;
  program.for_each_name(
      [&](string_view name) { is_named = is_named || is_built_in(name) || names_program(also, name); });
  return is_named;
}

}  // namespace gpushim
