import os
import signal
import uuid
from pathlib import Path

import pytest
from hypothesis import settings

ROOT = Path(__file__).parents[1]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

# A shell starts a background job with Ctrl-C ignored, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Set before any client or Ray worker starts, so that none of them looks for real credentials or a real endpoint.
for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN", "AWS_ENDPOINT_URL_S3", "RAY_ADDRESS"):
    os.environ.pop(name, None)
os.environ.update(
    AWS_ACCESS_KEY_ID="test",
    AWS_SECRET_ACCESS_KEY="test",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    OPENAI_API_KEY="test",
    OPENAI_BASE_URL="http://127.0.0.1:9/v1",
)


@pytest.fixture(scope="session")
def shared_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data is not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def example_archive():
    return ROOT / "examples" / "support-chats.jsonl"


@pytest.fixture(scope="session")
def tiny_backbone(tmp_path_factory):
    from support.models import build_backbone

    return build_backbone(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="session")
def tiny_model(tiny_backbone, tmp_path_factory):
    """The folder of an untrained checkpoint."""
    from support.models import save_model

    return save_model(tiny_backbone, tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="session")
def s3_server():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    os.environ["AWS_ENDPOINT_URL"] = "http://{}:{}".format(*server.get_host_and_port())
    yield os.environ["AWS_ENDPOINT_URL"]
    server.stop()


@pytest.fixture
def bucket(s3_server):
    """The URI of a new, empty bucket."""
    import boto3

    name = uuid.uuid4().hex
    boto3.client("s3").create_bucket(Bucket=name)
    return f"s3://{name}"


@pytest.fixture(scope="session")
def ray_cluster(s3_server):
    """One embedded Ray for all tests. It starts after the S3 server, so that its workers inherit the endpoint."""
    from care.pipeline.cluster import ray_session

    with ray_session():
        yield
