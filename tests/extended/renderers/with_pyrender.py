import pyrender

scene = pyrender.Scene()
scene.add(pyrender.PerspectiveCamera(yfov=1))
renderer = pyrender.OffscreenRenderer(32, 32)
print("frame", renderer.render(scene)[0].shape[:2])
renderer.delete()
