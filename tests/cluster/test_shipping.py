from zipfile import ZipFile

from care.pipeline.submitting.request import JobRequest


def test_the_archives_that_ray_builds_hold_the_code_and_the_starter(tmp_path):
    from ray._private.runtime_env.packaging import create_package

    environment, names = JobRequest("", {}).runtime_env, set()
    for number, package in enumerate(environment["py_modules"]):
        archive = tmp_path / f"{number}.zip"
        create_package(package, archive, True, include_parent_dir=True, excludes=environment["excludes"])
        with ZipFile(archive) as opened:
            names |= set(opened.namelist())
    assert names >= {"care/cli.py", "care_model/rubric.toml", "care_model/starter/weights.safetensors"}
    assert not [name for name in names if "__pycache__" in name]
