// A driver reads its list once. These report a program, or a launcher, that changes the list afterwards and
// so believes that it is on another GPU.
#pragma once

namespace gpushim::late_list {

// For a process whose driver is starting. From the next update of os.environ on, Python code that sets the
// list is reported at once.
void watch();
// Looks at the list as it is now, for programs in other languages.
void check();

}  // namespace gpushim::late_list
