"""The files in cluster/, against their schemas and our own command line."""

import json
import os
import re
import shlex
import tomllib
from importlib import metadata, resources
from pathlib import Path

import jsonschema
import kubernetes_validate
import pytest
import yaml
from packaging.requirements import Requirement

from care.cli import app
from care.commands.options import take_options
from care.pipeline.teaching.options import TeachingOptions
from care.pipeline.teaching.settings import TeachingSettings
from care.teachers.options import TeacherOptions
from care.teachers.settings import choose_teacher
from care.training.recipe import Recipe
from support import kuberay

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "cluster"
JOBS = ["audit", "audit-vllm", "train", "nightly"]
KUBERNETES = "1.33"
DOCKERFILE = (FOLDER / "Dockerfile").read_text()
RAY_VERSION = re.search(r"ARG RAY_VERSION=(\S+)", DOCKERFILE)[1]


def manifest(name):
    return yaml.safe_load((FOLDER / "kuberay" / f"{name}.yaml").read_text())


def job_spec(name):
    spec = manifest(name)["spec"]
    return spec.get("jobTemplate", spec)


def parsed(line):
    program, *words = shlex.split(line)
    assert program == "care"
    command, arguments, _ = app.parse_args(words, exit_on_error=False)
    return command.__name__, arguments


def closed(schema):
    """Kubernetes drops or refuses a field that a CRD does not declare."""
    if not isinstance(schema, dict):
        return schema
    is_object = schema.get("type") == "object" and "properties" in schema
    return ({"additionalProperties": False} if is_object else {}) | {key: closed(one) for key, one in schema.items()}


@pytest.mark.parametrize("name", JOBS)
def test_a_job_fits_kuberays_api(name):
    job = manifest(name)
    jsonschema.validate(job, closed(kuberay.schema_of(job["kind"])))
    if folder := os.environ.get("KUBERAY_CRDS"):
        crd = yaml.safe_load(Path(folder, f"ray.io_{job['kind'].lower()}s.yaml").read_text())
        (version,) = (one for one in crd["spec"]["versions"] if job["apiVersion"] == f"ray.io/{one['name']}")
        jsonschema.validate(job, closed(version["schema"]["openAPIV3Schema"]))


@pytest.mark.parametrize("name", JOBS)
def test_a_jobs_pods_fit_kubernetes_and_share_one_image_and_account(name):
    account, cluster = manifest("credentials"), job_spec(name)["rayClusterSpec"]
    templates = [group["template"] for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"])]
    for resource in (account, *({"apiVersion": "v1", "kind": "Pod", **template} for template in templates)):
        kubernetes_validate.validate(resource, KUBERNETES, strict=True)
    assert {one["spec"]["serviceAccountName"] for one in templates} == {account["metadata"]["name"]}
    assert len({one["spec"]["containers"][0]["image"] for one in templates}) == 1
    assert cluster["rayVersion"] == RAY_VERSION


@pytest.mark.parametrize("name", JOBS)
def test_a_jobs_entrypoint_is_a_valid_command_that_its_workers_can_hold(name):
    spec = job_spec(name)
    command, arguments = parsed(spec["entrypoint"])
    options = dict(arguments.kwargs)
    assert all(path.startswith("s3://") for path in (*arguments.args, options["out"]))
    teacher = choose_teacher(options.get("teacher", "bank"), take_options(TeacherOptions, options))
    if command == "train":
        assert Recipe.load(options["config"], options["set"]).train.device == "gpu"
    else:
        TeachingSettings.parse(teacher, options.get("teach", "all"), take_options(TeachingOptions, options))
    (group,) = spec["rayClusterSpec"]["workerGroupSpecs"]
    (container,) = group["template"]["spec"]["containers"]
    assert int(container["resources"]["limits"]["nvidia.com/gpu"]) * group["maxReplicas"] >= options.get("workers", 1)
    assert container["image"].endswith("-vllm") == (teacher is not None)


def test_the_launcher_file_fits_rays_schema():
    config = yaml.safe_load((FOLDER / "aws.yaml").read_text())
    jsonschema.validate(config, json.loads((resources.files("ray") / "autoscaler/ray-schema.json").read_text()))
    assert config["head_node_type"] in config["available_node_types"]


def test_the_launchers_nodes_fit_the_ec2_api():
    from botocore.session import Session
    from botocore.validate import validate_parameters

    shape = Session().get_service_model("ec2").operation_model("RunInstances").input_shape
    for node in yaml.safe_load((FOLDER / "aws.yaml").read_text())["available_node_types"].values():
        validate_parameters(node["node_config"] | {"MinCount": 1, "MaxCount": 1}, shape)
        assert node["node_config"]["InstanceType"] in shape.members["InstanceType"].enum


def test_the_image_copies_the_whole_package_and_names_real_extras():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    copied = {source for line in re.findall(r"^COPY (.+) \S+$", DOCKERFILE, re.MULTILINE) for source in line.split()}
    packages = {path.partition("/")[0] for path in project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]}
    assert copied >= {"pyproject.toml", project["project"]["readme"], *packages}
    assert copied == set(re.findall(r"^!(.+)$", (FOLDER / "Dockerfile.dockerignore").read_text(), re.MULTILINE))
    extras = {extra for names in re.findall(r"EXTRAS=([\w,]+)", DOCKERFILE) for extra in names.split(",")}
    assert extras <= project["project"]["optional-dependencies"].keys()
    assert all(
        RAY_VERSION in one.specifier for one in map(Requirement, metadata.requires("care-audit")) if one.name == "ray"
    )


def test_the_commands_in_the_manual_parse():
    page = (ROOT / "docs/cluster.md").read_text().replace("\\\n", "")
    lines = re.findall(r"(?:^|-- )(care (?:submit|audit|train) .*)$", page, re.MULTILINE)
    assert len(lines) >= 4
    for command, arguments in map(parsed, lines):
        if command == "submit":
            parsed(shlex.join(["care", *arguments.args]))
