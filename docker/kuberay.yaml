# An autoscaling cluster for KubeRay, with the store on S3; see docs/cluster.md.
# Your secret `hfsweep-aws` holds the AWS_* variables. The operator puts the token in the secret `hfsweep`.
apiVersion: v1
kind: ConfigMap
metadata: {name: hfsweep}
data:
  HFSWEEP_STORE: s3://your-bucket/hfsweep
  MLFLOW_TRACKING_URI: http://mlflow:5000
---
apiVersion: ray.io/v1
kind: RayCluster
metadata: {name: hfsweep}
spec:
  rayVersion: "2.61.0"
  authOptions: {mode: token}
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    envFrom: &settings
      - configMapRef: {name: hfsweep}
      - secretRef: {name: hfsweep-aws}
  headGroupSpec:
    rayStartParams: {num-cpus: "0", num-gpus: "0"}
    template:
      spec:
        restartPolicy: Never
        containers:
          - name: head
            image: &image hfsweep:cuda  # push it to your registry and name it here
            envFrom: *settings
            # The default probes need wget, which the image lacks.
            readinessProbe: &head-probe {tcpSocket: {port: 6379}, initialDelaySeconds: 20}
            livenessProbe: *head-probe
            resources:
              limits: {cpu: 2, memory: 8Gi}
  workerGroupSpecs:
    - groupName: gpu
      minReplicas: 0
      maxReplicas: 8
      rayStartParams: {}
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: worker
              image: *image
              envFrom: *settings
              readinessProbe: &worker-probe {tcpSocket: {port: 52365}, initialDelaySeconds: 20}
              livenessProbe: *worker-probe
              resources:
                limits: {cpu: 4, memory: 32Gi, nvidia.com/gpu: 1, ephemeral-storage: 60Gi}
