"""`lewis:PACKAGE`: a device for the user's own lewis, whose discovery finds its parts."""

from sims.lewis_device import model_of
from sims.loaders.base import Loader, Model
from sims.loaders.code import import_beside
from virtual_bus.errors import BenchError, place
from virtual_bus.extras import needs_extra


class Lewis(Loader):
    kind = "a lewis device"
    runs_code = True

    def models(self) -> list[Model]:
        with place(self.source):
            with needs_extra("lewis", "lewis"):
                from lewis.adapters.stream import StreamInterface
                from lewis.core.devices import DeviceBuilder
            try:
                builder = DeviceBuilder(import_beside(self.source.partition(":")[2], self.folder))
            except (Exception, SystemExit) as error:
                raise BenchError(f"cannot load it: {type(error).__name__}: {error}") from error
            if not builder.device_types:
                raise BenchError("it holds no device; name one's package, as in lewis:lewis.devices.julabo")
            streams = [name for name, kind in builder.interfaces.items() if issubclass(kind, StreamInterface)]
            if not streams:
                raise BenchError("it has no stream interface, and only those are served")
            return [model_of(builder, streams)]
