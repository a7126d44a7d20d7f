# Training on four spot GPUs. With train.device=gpu it waits for them, and does not start on CPUs.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: care-train
spec:
  entrypoint: >-
    care train s3://example-labels/reviewed/ --out s3://example-models/care-qwen3
    --config care-qwen3 --workers 4 --set train.device=gpu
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
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: care
            restartPolicy: Never
            # After a lost node, training resumes from its last checkpoint.
            nodeSelector: {eks.amazonaws.com/capacityType: SPOT}
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: ray-worker
                image: *image
                envFrom: *secrets
                resources:
                  limits: {cpu: "6", memory: 48Gi, nvidia.com/gpu: "1"}
