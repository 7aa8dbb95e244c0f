// Who leases, who uses and who waits for each GPU of a pool.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "commands/leases/own_pool.h"
#include "lease/queue/ticket.h"

namespace gpushim::cli {

struct LeaseReport {
  lease::Claim claim;
  std::optional<uid_t> uid;
  std::string user;
  lease::Details details;
  int locker = 0;    // the process of a lock that is no lease, if it is known
  int64_t age = -1;  // seconds
  bool idle = false;
  std::string notebook;
  std::optional<uint64_t> memory_used;  // by its processes, where that can be told
  bool is_over_share = false;           // that is more than its share of the GPU's memory
  uid_t owner = lease::kUnknownOwner;   // as the ledger knows it
};

struct ProcessReport {
  int pid;
  std::string user;
  std::string command;
  uint64_t memory;
  bool leased;
  bool idle = false;
  std::string notebook = {};
};

// The waiter for which an idle GPU is kept.
struct KeptFor {
  std::string user;
  std::string id;
};

struct GpuReport {
  const Gpu* gpu;
  GpuLoad load;
  std::vector<LeaseReport> leases;
  std::vector<ProcessReport> processes;
  std::map<std::string, uint64_t> shares_by_user;  // in the units of kWholeGpu
  std::optional<KeptFor> kept_for = {};
};

struct WaiterReport {
  lease::TicketName ticket;
  std::string line;  // the directory that has the ticket; empty for the lease directory itself
  uid_t uid;
  std::string user;
  lease::Details details;
  int64_t age;
  bool stopped;
  std::vector<const Gpu*> wanted;
};

struct Occupancy {
  std::vector<GpuReport> gpus;  // by position in the pool
  std::vector<GpuReport> unusable;
  std::vector<WaiterReport> queue;  // in order of arrival
};

// Changes nothing. The result points into `arena`. Throws Failure.
Occupancy read_occupancy(Arena& arena, const OwnPool& own);

std::vector<WaiterReport> list_queue(Arena& arena, const lease::Directory& directory, Span<PoolEntry> pool);
// As `status` shows it and `cancel` takes it. A detached job has one id, as a waiter and as a lease.
std::string shown_id(uint64_t id, const lease::Details& details);
std::string name_of_owner(uid_t owner, const lease::Details& details);

}  // namespace gpushim::cli
