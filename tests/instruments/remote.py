"""An instrument as its user has it: through PyVISA or a PyMeasure driver, over a socket."""

from contextlib import closing

from tests.clients import PATIENCE, open_visa


class Remote:
    """Under the stepped clock. Each call fails unless the error queue then holds just `errors`."""

    def __init__(self, bench, name, keep):
        self.bench, self.device = bench, bench[name]
        self.visa = keep(open_visa(self.device.endpoint))
        self.visa.write_termination = "\n"

    def tell(self, line, *errors, after_s=0):
        self.visa.write(line)
        self.bench.advance(after_s)
        self.expect(*errors)

    def ask(self, line, *errors, after_s=0):
        self.visa.write(line)
        self.bench.advance(after_s)
        answer = self.visa.read()
        self.expect(*errors)
        return answer

    def numbers(self, line, *errors, after_s=0):
        return [float(each) for each in self.ask(line, *errors, after_s=after_s).replace(";", ",").split(",")]

    def expect(self, *errors):
        queued = [int(self.visa.query("SYST:ERR?").split(",")[0]) for _ in range(len(errors) + 1)]
        assert queued == [*errors, 0]


def drive(driver, device, keep):
    settings = {"visa_library": "@py", "read_termination": "\n", "timeout": PATIENCE * 1000}
    instrument = driver(device.endpoint.visa, **settings)
    keep(closing(instrument.adapter))
    return instrument


def round_trip(target, **settings):
    """Set each of a driver's properties, and give those that do not read back the same."""
    wrong = {}
    for name, setting in settings.items():
        setattr(target, name, setting)
        if (found := getattr(target, name)) != setting:
            wrong[name] = found
    return wrong
