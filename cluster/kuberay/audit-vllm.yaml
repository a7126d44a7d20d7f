# An audit with a vLLM teacher on each GPU. Build the image with EXTRAS=cluster,vllm.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: care-audit-vllm
spec:
  entrypoint: >-
    care audit s3://example-logs/chats/ --out s3://example-audits/chats-taught
    --teacher vllm:Qwen/Qwen3-4B-Instruct-2507 --teach uncertain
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
              image: &image registry.example.com/care:0.1.0-vllm
              envFrom: &secrets
                - secretRef: {name: care, optional: true}
              resources:
                limits: {cpu: "4", memory: 16Gi}
    workerGroupSpecs:
      - groupName: gpu-spot
        replicas: 1
        minReplicas: 1  # A vLLM teacher needs a GPU node up when the job starts.
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: care
            restartPolicy: Never
            # Rationales are stored as they come, so a lost node costs little.
            nodeSelector: {eks.amazonaws.com/capacityType: SPOT}
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: ray-worker
                image: *image
                envFrom: *secrets
                resources:
                  limits: {cpu: "6", memory: 24Gi, nvidia.com/gpu: "1"}
