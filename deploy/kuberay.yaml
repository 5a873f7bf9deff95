# An autoscaling Ray cluster for evo, on KubeRay 1.6 or later. See docs/clusters.md.
# Replace YOUR_IMAGE by an image built from the Dockerfile, and keep rayVersion to the Ray in it.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: evo-runs
spec:
  accessModes: [ReadWriteOnce] # only the head mounts it
  resources:
    requests:
      storage: 20Gi
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: evo
spec:
  rayVersion: "2.61.0"
  authOptions:
    mode: token # KubeRay makes one, and gives it to every Ray container
  enableInTreeAutoscaling: true
  headGroupSpec:
    rayStartParams:
      num-cpus: "0" # so that actors never compete with the driver, which runs here
    template:
      spec:
        securityContext:
          fsGroup: 1000
        containers:
          - name: head
            image: YOUR_IMAGE
            resources:
              limits: { cpu: "2", memory: 8Gi }
            volumeMounts:
              - { name: runs, mountPath: /runs }
        volumes:
          - name: runs
            persistentVolumeClaim:
              claimName: evo-runs
  workerGroupSpecs:
    - groupName: cpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 20
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: worker
              image: YOUR_IMAGE
              resources:
                limits: { cpu: "4", memory: 8Gi }
