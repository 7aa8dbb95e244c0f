// The policy's leases, kept in the lease directory that the settings name.
#pragma once

#include "decide/choose/leases.h"
#include "lease/files/directory.h"
#include "node/node_reader.h"

namespace gpushim {

// What those flags of `gpushim run` that are no settings add to a request.
struct Supervision {
  string_view job = {};  // the id of a detached job
  int64_t seconds = 0;   // how long the job may run; 0 for no limit
  bool goes_first = false;
  int holder = 0;  // of the holds of the script that has submitted it, since that is no ancestor any more
  WaitListener* listener = nullptr;  // it is told of the wait, in place of the user
};

// Says what would happen, and claims nothing. It does meet other ranks, or it could not say.
class PreviewedLeases : public Leases {
 public:
  explicit PreviewedLeases(const NodeReader& node) : node_(node) {}

  bool is_live(Arena& arena, const Facts& facts, const SavedAssignment& saved) override;
  Holds find_holds(Arena& arena, const Facts& facts) override;
  Grant take(Arena& arena, const Facts& facts, const LeaseRequest& request) override;
  Grant find_unheld(Arena& arena, const Facts& facts, const LeaseRequest& request) override;
  Rejoining rejoin(Arena& arena, const Facts& facts, const Assignment& assignment) override;
  Rendezvous meet(Arena& arena, const Facts& facts, const Arrival& arrival) override;

  LaunchGpus agree_on_gpus(Arena& arena, const Facts& facts, const LaunchChooser& chooser) override;

 protected:
  // For a launch that is only imagined.
  static LaunchGpus preview_gpus(Arena& arena, const Facts& facts, const LaunchChooser& chooser);
  // Adds who asks, and how to look at the GPUs.
  LeaseRequest complete(Arena& arena, const Facts& facts, LeaseRequest request,
                        bool is_preview = false) const;

 private:
  const NodeReader& node_;
};

// Takes leases for this process and its children.
class OwnLeases final : public PreviewedLeases {
 public:
  explicit OwnLeases(const NodeReader& node, const Supervision& supervision = {})
      : PreviewedLeases(node), supervision_(supervision) {}

  Holds find_holds(Arena& arena, const Facts& facts) override;
  Grant take(Arena& arena, const Facts& facts, const LeaseRequest& asked) override;
  Rejoining rejoin(Arena& arena, const Facts& facts, const Assignment& assignment) override;

 private:
  Supervision supervision_;
};

}  // namespace gpushim
