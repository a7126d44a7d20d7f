"""The part of KubeRay's API that cluster/ uses, with the names, types and required fields of its ray.io/v1 Go types.

Its CRDs are in no Python package, and run to a megabyte each. Pod templates are checked against Kubernetes' own schema.
"""

TEXT, WHOLE, SWITCH, OPEN = ({"type": name} for name in ("string", "integer", "boolean", "object"))
START_PARAMETERS = {"type": "object", "additionalProperties": TEXT}


def fields(*required, **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


WORKERS = fields(
    "groupName",
    "minReplicas",
    "maxReplicas",
    "rayStartParams",
    "template",
    groupName=TEXT,
    replicas=WHOLE,
    minReplicas=WHOLE,
    maxReplicas=WHOLE,
    rayStartParams=START_PARAMETERS,
    template=OPEN,
)
CLUSTER = fields(
    "headGroupSpec",
    rayVersion=TEXT,
    authOptions=fields(mode={"enum": ["disabled", "token"]}),
    enableInTreeAutoscaling=SWITCH,
    autoscalerOptions=fields(version={"enum": ["v1", "v2"]}, idleTimeoutSeconds=WHOLE),
    headGroupSpec=fields("rayStartParams", "template", rayStartParams=START_PARAMETERS, template=OPEN),
    workerGroupSpecs={"type": "array", "items": WORKERS},
)
JOB = fields(
    entrypoint=TEXT,
    backoffLimit=WHOLE,
    activeDeadlineSeconds=WHOLE | {"minimum": 1},
    shutdownAfterJobFinishes=SWITCH,
    ttlSecondsAfterFinished=WHOLE,
    rayClusterSpec=CLUSTER,
)
SPECS = {"RayJob": JOB, "RayCronJob": fields("schedule", "jobTemplate", schedule=TEXT, jobTemplate=JOB)}


def schema_of(kind):
    return fields(apiVersion={"const": "ray.io/v1"}, kind=TEXT, metadata=OPEN, spec=SPECS[kind])
