// Makes the fourth value of the pipeline from the running node.
#pragma once

#include "node/vendor_readers.h"

namespace gpushim {

// However many rounds it serves, it starts the vendor's monitor at most once.
class NodeReader final : public MachineReader {
 public:
  // `arena` must outlive it.
  explicit NodeReader(Arena& arena) : arena_(arena) {}
  NodeReader(const NodeReader&) = delete;
  NodeReader& operator=(const NodeReader&) = delete;
  ~NodeReader() { close(); }

  Machine read(Arena& arena, const Context& context, const Needs& needs) override;
  // Only after a read() that needed GPUs.
  const Monitor& monitor() const { return vendor_->monitor(); }
  // Ends the monitor's session, which must not outlive a fork.
  void close();

 private:
  Arena& arena_;
  VendorReader* vendor_ = nullptr;
};

}  // namespace gpushim
