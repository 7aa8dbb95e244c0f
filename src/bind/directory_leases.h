// The policy's leases, kept in the lease directory that the settings name.
#pragma once

#include "decide/choose/leases.h"
#include "lease/files/request.h"
#include "node/node_reader.h"

namespace gpushim {

// Says what would happen, and claims nothing. It does meet other ranks, or it could not say.
class PreviewedLeases : public Leases {
 public:
  explicit PreviewedLeases(const NodeReader& node) : node_(node) {}

  bool is_live(Arena& arena, const Facts& facts, const Record& record) override;
  Holds find_holds(Arena& arena, const Facts& facts) override;
  Grant take(Arena& arena, const Facts& facts, const LeaseTerms& terms) override;
  Grant find_unheld(Arena& arena, const Facts& facts, const LeaseTerms& terms) override;
  Rejoining rejoin(Arena& arena, const Facts& facts, const Assignment& assignment) override;
  Meeting meet(Arena& arena, const Facts& facts, const Arrival& arrival) override;

 protected:
  // The terms, with who asks and how to find out the GPUs' load.
  lease::Request request_for(Arena& arena, const Facts& facts, const LeaseTerms& terms,
                             bool is_preview = false) const;

 private:
  const NodeReader& node_;
};

// Takes leases for this process and its children.
class OwnLeases final : public PreviewedLeases {
 public:
  explicit OwnLeases(const NodeReader& node, const lease::Supervision& supervision = {})
      : PreviewedLeases(node), supervision_(supervision) {}

  Grant take(Arena& arena, const Facts& facts, const LeaseTerms& terms) override;
  Rejoining rejoin(Arena& arena, const Facts& facts, const Assignment& assignment) override;

 private:
  lease::Supervision supervision_;
};

}  // namespace gpushim
