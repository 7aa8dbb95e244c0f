import vtk

window = vtk.vtkEGLRenderWindow()
window.SetSize(32, 32)
window.AddRenderer(vtk.vtkRenderer())
window.Render()
print("frame", window.GetSize())
window.Finalize()
