// The first five values of one round, and the evidence that they were made from.
#pragma once

#include "decide/plan/plan.h"
#include "decide/pool/make_pool.h"
#include "decide/settings/read_settings.h"
#include "model/evidence.h"

namespace gpushim {

// Each value is made from those above it, and nothing changes it afterwards. Making them changes nothing in
// the process.
struct Facts {
  Context context = {};
  Evidence evidence = {};
  Settings settings = {};
  Plan plan = {};
  Machine machine = {};  // only what the plan needs
  Pool pool = {};        // empty if the plan needs no GPUs

  Facts() = default;
  Facts(Arena& arena, const Context& observed, const Evidence& learnt, MachineReader& reader)
      : context(observed),
        evidence(learnt),
        settings(read_settings(arena, context)),
        plan(make_plan(arena, context, evidence, settings)),
        machine(plan.needs.gpus ? reader.read(arena, context, plan.needs) : Machine()),
        pool(plan.makes_pool ? make_pool(arena, context, plan.pool, machine) : Pool()) {}
};

}  // namespace gpushim
