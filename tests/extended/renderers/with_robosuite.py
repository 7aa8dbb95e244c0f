"""The renderer of robosuite's environments, on a plain scene. With a robot's, the driver crashes on the double."""

from robosuite.utils.binding_utils import MjRenderContextOffscreen, MjSim

sim = MjSim.from_xml_string('<mujoco><worldbody><camera name="eye"/></worldbody></mujoco>')
MjRenderContextOffscreen(sim, device_id=-1)
print("frame", sim.render(32, 32, camera_name="eye").shape[:2])
sim.free()
