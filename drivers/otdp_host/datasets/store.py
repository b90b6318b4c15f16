"""The datasets that a driver holds, and the draft of one that an action is making (OTDP rules M10, M11)."""

import hashlib
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, get_args

from otdp_host.artifacts import MAX_ARTIFACT_BYTES
from otdp_host.datasets import checks
from otdp_host.datasets.elements import byte_count
from otdp_host.datasets.manifest import Artifact, Dataset, DatasetError, Encoding

_MAX_DATASETS = 1024
_MAX_STORED_BYTES = 2 * MAX_ARTIFACT_BYTES


class QuotaError(RuntimeError):
    """A dataset or a payload is larger than it may be."""


class Store:
    """The datasets that passed their checks.

    Past `_MAX_DATASETS` or `_MAX_STORED_BYTES`, the oldest are dropped with their artifacts.
    """

    def __init__(self, channels: Collection[str], artifacts: dict[str, bytes]) -> None:
        self.channels = channels
        self.artifacts = artifacts
        self.datasets: dict[str, Dataset] = {}
        self._sizes: dict[str, int] = {}

    def __getitem__(self, dataset_id: str) -> Dataset:
        dataset = self.datasets.get(dataset_id)
        # The driver's caller may pop artifacts to free memory. A dataset that has lost one counts as gone.
        if not dataset or not all(each.artifact_id in self.artifacts for each in dataset.artifacts):
            raise DatasetError("M10: this driver holds no dataset with that ID")
        return dataset

    def keep(self, dataset: Dataset) -> None:
        self.datasets[dataset.dataset_id] = dataset
        self._sizes[dataset.dataset_id] = byte_count(dataset)
        while len(self._sizes) > _MAX_DATASETS or sum(self._sizes.values()) > _MAX_STORED_BYTES:
            oldest = next(iter(self._sizes))
            del self._sizes[oldest]
            for artifact in self.datasets.pop(oldest).artifacts:
                self.artifacts.pop(artifact.artifact_id, None)

    def add(self, manifest: object) -> str:
        """Check and keep a dataset that the caller made. Return its ID."""
        dataset = Dataset.parse(manifest)
        checks.check(dataset, self.channels, self.artifacts)
        if dataset.dataset_id in self.datasets:
            raise DatasetError("M10: this driver already holds a dataset with that ID")
        if byte_count(dataset) > MAX_ARTIFACT_BYTES:
            raise DatasetError(f"M11: a dataset may have at most {MAX_ARTIFACT_BYTES} bytes")
        self.keep(dataset)
        return dataset.dataset_id


@dataclass
class _Payload:
    """Bytes that an adapter is writing. `artifact` is set once they are finalised."""

    encoding: Encoding
    limit: int
    data: bytearray = field(default_factory=bytearray)
    artifact: Artifact | None = None


class Draft:
    """A draft holds the data that one action may read and publish.

    What the action writes is discarded afterwards, unless the draft is committed.

    `dataset_id` is the ID that the new dataset must have, or None if the action makes no dataset. `quota` is
    the most bytes that the action may write. `source` is the dataset that the action works from, if any.
    `check_request` raises DatasetError if a dataset is not the one that was asked for.
    """

    def __init__(
        self,
        store: Store,
        dataset_id: str | None,
        quota: int,
        check_request: Callable[[Dataset], None],
        source: Dataset | None,
    ) -> None:
        self.store = store
        self.published: Dataset | None = None
        self.source = source
        self._dataset_id = dataset_id
        self._check_request = check_request
        self._quota = min(quota, MAX_ARTIFACT_BYTES)
        self._payloads: dict[str, _Payload] = {}
        self._created = 0
        self._artifacts: dict[str, bytes] = {}

    def read(self, artifact_id: str, offset: int, length: int) -> bytes:
        """Read part of an artifact of `source`, the dataset that the action works from."""
        if not self.source or all(each.artifact_id != artifact_id for each in self.source.artifacts):
            raise ValueError("this artifact is not an input of the current action")
        data = self.store.artifacts[artifact_id]
        if (
            type(offset) is not int
            or type(length) is not int
            or not 0 <= offset < offset + length <= len(data)
        ):
            raise ValueError(
                f"offset and length must select at least one of the artifact's {len(data)} bytes"
            )
        return data[offset : offset + length]

    def create(self, encoding: Encoding, limit: int) -> str:
        """Reserve `limit` bytes of the quota for a new payload, and return its artifact ID."""
        self._require_unpublished()
        if encoding not in get_args(Encoding):
            raise DatasetError(f"M14: the encoding must be one of {', '.join(get_args(Encoding))}")
        if type(limit) is not int or limit < 1:
            raise ValueError("byte_limit must be a positive integer")
        if limit + sum(payload.limit for payload in self._payloads.values()) > self._quota:
            raise QuotaError(f"M11: the payloads would be over the quota of {self._quota} bytes")
        self._created += 1
        artifact_id = f"{self._dataset_id}-{self._created}"
        self._payloads[artifact_id] = _Payload(encoding, limit)
        return artifact_id

    def append(self, artifact_id: str, data: bytes) -> None:
        payload = self._open(artifact_id)
        if not isinstance(data, bytes):
            raise ValueError("a payload takes bytes")
        if len(payload.data) + len(data) > payload.limit:
            self.abort(artifact_id)
            raise QuotaError(f"M11: the payload is over its reservation of {payload.limit} bytes")
        payload.data += data

    def finalise(self, artifact_id: str) -> dict[str, Any]:
        payload = self._open(artifact_id)
        data = bytes(payload.data)
        self._artifacts[artifact_id] = data
        payload.data.clear()
        payload.limit = len(data)  # The rest of the reservation goes back to the quota.
        digest = hashlib.sha256(data).hexdigest()
        payload.artifact = Artifact(
            artifact_id=artifact_id, encoding=payload.encoding, byte_length=len(data), sha256=digest
        )
        return payload.artifact.model_dump()

    def abort(self, artifact_id: str) -> None:
        if not self.published:
            self._payloads.pop(artifact_id, None)
            self._artifacts.pop(artifact_id, None)

    def publish(self, manifest: object) -> dict[str, Any]:
        self._require_unpublished()
        dataset = Dataset.parse(manifest)
        if dataset.dataset_id != self._dataset_id:
            raise DatasetError("M10: the dataset's ID must be context.dataset_id")
        checks.check(dataset, self.store.channels, self._artifacts)
        if any(self._payloads[each.artifact_id].artifact != each for each in dataset.artifacts):
            raise DatasetError("M11: an artifact's encoding differs from the one that it was created with")
        if (size := byte_count(dataset)) > self._quota:
            raise QuotaError(f"M11: the dataset has {size} bytes, which is over the quota of {self._quota}")
        self._check_request(dataset)
        self.published = dataset
        return dataset.to_dict()

    def commit(self) -> None:
        """Move the published dataset and its artifacts into the store."""
        assert self.published
        for artifact in self.published.artifacts:
            self.store.artifacts[artifact.artifact_id] = self._artifacts[artifact.artifact_id]
        self.store.keep(self.published)

    def _require_unpublished(self) -> None:
        if self._dataset_id is None or self.published:
            raise DatasetError("M10: this action makes no dataset, or has already published it")

    def _open(self, artifact_id: str) -> _Payload:
        payload = self._payloads.get(artifact_id)
        if not payload or payload.artifact:
            raise ValueError("this is not an open payload of the current action")
        return payload
