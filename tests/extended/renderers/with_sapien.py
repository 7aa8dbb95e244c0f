"""It opens its device and sets up a camera. On the double it cannot allocate the buffers for a picture."""

import sapien

scene = sapien.Scene([sapien.render.RenderSystem()])
camera = scene.add_camera("camera", 32, 32, 1, 0.1, 10)
scene.update_render()
print("frame", (camera.width, camera.height))
