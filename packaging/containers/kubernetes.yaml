# NOT RUN ON A CLUSTER. An init container copies gpushim into a volume, and the unmodified image starts
# through it. The pod gets four GPUs from NVIDIA's device plugin, and each of its workers gets one of them.
apiVersion: v1
kind: Pod
metadata:
  name: train
spec:
  restartPolicy: Never
  volumes:
    - name: gpushim
      emptyDir: {}
  initContainers:
    - name: gpushim
      image: my-image-gpushim # built from the Containerfile beside this file, on any base that has cp
      command: ["cp", "-R", "/opt/gpushim/.", "/gpushim"]
      volumeMounts:
        - { name: gpushim, mountPath: /gpushim }
  containers:
    - name: train
      image: my-image
      command: ["/gpushim/bin/gpushim", "exec", "--"]
      args: ["torchrun", "--nproc-per-node", "4", "train.py"]
      resources:
        limits:
          nvidia.com/gpu: 4
      volumeMounts:
        - { name: gpushim, mountPath: /gpushim, readOnly: true }
