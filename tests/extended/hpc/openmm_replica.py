"""One replica of an ensemble, on the device that OpenMM chooses."""

import openmm

system = openmm.System()
system.addParticle(1.0)
context = openmm.Context(system, openmm.VerletIntegrator(0.001), openmm.Platform.getPlatformByName("CUDA"))
context.setPositions([openmm.Vec3(0, 0, 0)])
