"""The artifact writer of OTDP §7 and §8, which collects a capture's bytes.

The manifest's length and digest are measured here, not taken from the adapter. The writer publishes nothing:
`Driver` makes the bytes available once the capture has succeeded.
"""

import hashlib
import math
import struct
from typing import Any

from otdp_host.envelopes import CaptureArguments, Manifest

MAX_ARTIFACT_BYTES = 256 * 2**20
SAMPLE_BYTES = 8
"""The size of one sample in the format `waveform_f64le`, which is a little-endian 64-bit float."""


class ArtifactWriter:
    """The bytes of one capture. `finalise` sets `manifest`, and `abort` clears it again."""

    def __init__(self, request: CaptureArguments, artifact_id: str) -> None:
        self.request = request
        self.data = bytearray()
        self.manifest: Manifest | None = None
        self._artifact_id = artifact_id
        self._open = True

    def append(self, data: bytes) -> None:
        self._require_open()
        if not isinstance(data, bytes):
            raise ValueError("an artifact takes bytes")
        if len(self.data) + len(data) > self.request.max_bytes:
            self.abort()
            raise RuntimeError(f"the capture is over its quota of {self.request.max_bytes} bytes")
        self.data += data

    def finalise(self, metadata: dict[str, Any]) -> Manifest:
        self._require_open()
        if not isinstance(metadata, dict) or metadata.get("format") != self.request.format:
            raise ValueError(f"the metadata must give the requested format, {self.request.format}")
        if not self.data:
            raise ValueError("nothing was captured")
        measured: dict[str, object] = {
            "capture_id": self.request.capture_id,
            "artifact_id": self._artifact_id,
            "byte_length": len(self.data),
            "sha256": hashlib.sha256(self.data).hexdigest(),
        }
        if self.request.format == "waveform_f64le":
            self._check_waveform(metadata)
            measured["sample_count"] = self.request.sample_count
        self.manifest = Manifest.model_validate(metadata | measured)
        self._open = False
        return self.manifest

    def abort(self) -> None:
        self._open = False
        self.manifest = None
        self.data.clear()

    def _require_open(self) -> None:
        if not self._open:
            raise ValueError("this capture was already finalised or aborted")

    def _check_waveform(self, metadata: dict[str, Any]) -> None:
        count = self.request.sample_count
        if len(self.data) != count * SAMPLE_BYTES or metadata.get("sample_count", count) != count:
            raise ValueError(f"the waveform must have exactly the {count} samples requested")
        if not all(math.isfinite(sample) for (sample,) in struct.iter_unpack("<d", self.data)):
            raise ValueError("every sample of a waveform must be finite")
