"""A path or an `s3://` URI, and the few things that CARE does with one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.fs as pafs
import pyarrow.parquet as pq

from care_model.errors import CareError

_S3 = "s3://"
_S3_ATTEMPTS = 8
_PARTIAL_SUFFIX = ".partial"


@dataclass(frozen=True)
class StoredObject:
    uri: str
    size: int
    version: str
    """Changes when the content does: the ETag on S3, the modification time on a disk."""
    modified: float

    @property
    def location(self) -> "Location":
        return Location(self.uri)


@dataclass(frozen=True)
class Location:
    uri: str
    """An absolute path, or `s3://bucket/key`."""

    @classmethod
    def of(cls, where: "str | os.PathLike[str] | Location") -> Self:
        text = str(where)
        if text.startswith(_S3):
            return cls(text.rstrip("/"))
        if "://" in text.removeprefix("file://"):
            raise CareError(f"Cannot open {text}. Give a path or an s3:// URI.")
        return cls(str(Path(text.removeprefix("file://")).expanduser().resolve()))

    def __str__(self) -> str:
        return self.uri

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.uri.rstrip('/')}/{name}")

    @property
    def name(self) -> str:
        return self.uri.rpartition("/")[2]

    @property
    def is_local(self) -> bool:
        return not self.uri.startswith(_S3)

    @property
    def path(self) -> str:
        """The path within `filesystem`."""
        return self.uri.removeprefix(_S3)

    @property
    def filesystem(self) -> pafs.FileSystem:
        return pafs.LocalFileSystem() if self.is_local else _s3_filesystem(self._s3_address["Bucket"], _endpoint())

    def open(self) -> pa.NativeFile:
        """For reading, with seeking."""
        return self.filesystem.open_input_file(self.path)

    def read_bytes(self) -> bytes:
        if self.is_local:
            return Path(self.uri).read_bytes()
        # Not through pyarrow, which does not retry when the server's error is longer than the object.
        with self._s3(ignore=("NoSuchKey",)) as client:
            return client.get_object(**self._s3_address)["Body"].read()
        raise FileNotFoundError(f"{self} does not exist")

    def stat(self) -> StoredObject | None:
        """`None` unless this is a file."""
        if self.is_local:
            return _local_object(Path(self.uri)) if Path(self.uri).is_file() else None
        if not self._s3_address["Key"]:
            return None
        with self._s3(ignore=("404", "NoSuchKey")) as client:
            head = client.head_object(**self._s3_address)
            return StoredObject(self.uri, head["ContentLength"], head["ETag"], head["LastModified"].timestamp())
        return None

    def objects(self, name_prefix: str = "") -> Iterator[StoredObject]:
        """Every file below this folder, at any depth, in a fixed order. A missing folder has none."""
        if self.is_local:
            for folder, names in _walk(self.uri):
                paths = (Path(folder, name) for name in sorted(names) if not name.endswith(_PARTIAL_SUFFIX))
                for path in paths:
                    if str(path).startswith((self / name_prefix).uri) and path.is_file():
                        with suppress(FileNotFoundError):
                            yield _local_object(path)
            return
        bucket, prefix = (self / name_prefix)._s3_address.values()
        with self._s3() as client:
            for page in client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix):
                for entry in page.get("Contents", ()):
                    if not entry["Key"].endswith("/"):
                        uri = f"{_S3}{bucket}/{entry['Key']}"
                        yield StoredObject(uri, entry["Size"], entry["ETag"], entry["LastModified"].timestamp())

    def publish(self, content: bytes, *, overwrite: bool = True) -> bool:
        """Make `content` appear whole or not at all. Returns False if it was there and `overwrite` is off."""
        if not self.is_local:
            # Not through pyarrow, whose output stream publishes a partial object when it is interrupted.
            with self._s3(ignore=("PreconditionFailed", "ConditionalRequestConflict")) as client:
                client.put_object(**self._s3_address, Body=content, **({} if overwrite else {"IfNoneMatch": "*"}))
                return True
            return False
        target = Path(self.uri)
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Parquet readers pass over names that start with a dot.
        partial = target.with_name(f".{uuid.uuid4().hex}{_PARTIAL_SUFFIX}")
        try:
            with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            (os.replace if overwrite else os.link)(partial, target)
        except FileExistsError:
            return False
        finally:
            partial.unlink(missing_ok=True)
        return True

    def publish_table(self, table: pa.Table) -> None:
        sink = pa.BufferOutputStream()
        pq.write_table(table, sink, compression="zstd")
        self.publish(sink.getvalue().to_pybytes())

    def delete(self) -> None:
        if self.is_local:
            Path(self.uri).unlink(missing_ok=True)
            return
        with self._s3() as client:
            client.delete_object(**self._s3_address)

    def delete_partial_files(self) -> None:
        """Remove what killed writers left below this folder."""
        if self.is_local:
            for partial in Path(self.uri).rglob(f".*{_PARTIAL_SUFFIX}"):
                partial.unlink(missing_ok=True)

    @property
    def _s3_address(self) -> dict[str, str]:
        bucket, _, key = self.path.partition("/")
        return {"Bucket": bucket, "Key": key}

    @contextmanager
    def _s3(self, ignore: tuple[str, ...] = ()) -> Iterator[Any]:
        from botocore import exceptions

        try:
            yield _s3_client(_endpoint())
        except exceptions.ClientError as error:
            code, bucket = error.response["Error"]["Code"], self._s3_address["Bucket"]
            if code == "NoSuchBucket":
                raise CareError(f"The bucket '{bucket}' does not exist. Check its name and AWS_ENDPOINT_URL.") from None
            if error.response["ResponseMetadata"]["HTTPStatusCode"] in (401, 403):
                raise CareError(
                    f"Access to {self} is denied ({code}). Check your AWS credentials and policy."
                ) from None
            if code not in ignore:
                raise OSError(f"S3 answered {code} for {self}") from None
        except exceptions.NoCredentialsError:
            raise CareError(f"No AWS credentials were found for {self}. Set AWS_PROFILE or the AWS keys.") from None
        except exceptions.ParamValidationError:
            raise CareError(f"{self} is not a valid S3 address. Write it as s3://bucket/key.") from None
        except exceptions.BotoCoreError as error:
            raise OSError(f"Cannot reach {self}: {error}") from None


def _local_object(path: Path) -> StoredObject:
    status = path.stat()
    return StoredObject(str(path), status.st_size, str(status.st_mtime_ns), status.st_mtime)


def _walk(root: str) -> Iterator[tuple[str, list[str]]]:
    """Follows links, and enters each real folder once."""
    entered: set[str] = set()
    for folder, subfolders, names in os.walk(root, onerror=_raise_unless_missing, followlinks=True):
        if (real := os.path.realpath(folder)) in entered:
            subfolders.clear()
            continue
        entered.add(real)
        subfolders.sort()
        yield folder, names


def _raise_unless_missing(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise error


def _endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


@cache
def _s3_client(endpoint: str | None) -> Any:
    import boto3
    from botocore.config import Config

    retries = Config(retries={"mode": "standard", "total_max_attempts": _S3_ATTEMPTS})
    return boto3.session.Session().client("s3", endpoint_url=endpoint, config=retries)


@cache
def _s3_filesystem(bucket: str, endpoint: str | None) -> pafs.FileSystem:
    # boto3 also reads an endpoint from the AWS config file, and both clients must use the same one.
    settings = _s3_client(endpoint).meta
    is_aws = settings.endpoint_url.endswith(".amazonaws.com")
    return pafs.S3FileSystem(
        region=pafs.resolve_s3_region(bucket) if is_aws else settings.region_name,
        endpoint_override=None if is_aws else settings.endpoint_url,
        retry_strategy=pafs.AwsStandardS3RetryStrategy(max_attempts=_S3_ATTEMPTS),
    )
