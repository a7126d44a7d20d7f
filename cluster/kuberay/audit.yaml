# An audit on up to 16 spot GPUs. For CPUs, take nvidia.com/gpu out of the workers' limits.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: care-audit
spec:
  entrypoint: >-
    care audit s3://example-logs/chats/ --out s3://example-audits/chats
  backoffLimit: 2 # A new attempt resumes.
  activeDeadlineSeconds: 72000
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 300
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2, idleTimeoutSeconds: 120}
    headGroupSpec:
      rayStartParams: {num-cpus: "0"} # It runs the driver, and no scorer or trainer.
      template:
        spec:
          serviceAccountName: care
          restartPolicy: Never
          nodeSelector: {eks.amazonaws.com/capacityType: ON_DEMAND}
          containers:
            - name: ray-head
              image: &image registry.example.com/care:0.1.0
              envFrom: &secrets
                - secretRef: {name: care, optional: true}
              resources:
                limits: {cpu: "4", memory: 16Gi}
    workerGroupSpecs:
      - groupName: gpu-spot
        replicas: 0
        minReplicas: 0
        maxReplicas: 16
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: care
            restartPolicy: Never
            # A lost node costs only the shards that it was scoring.
            nodeSelector: {eks.amazonaws.com/capacityType: SPOT}
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: ray-worker
                image: *image
                envFrom: *secrets
                resources:
                  limits: {cpu: "6", memory: 24Gi, nvidia.com/gpu: "1"}
