"""Coverage-guided fuzzing: python -m tests.abuse.fuzz [SECONDS [TARGET...]]

A failing input is saved in the working folder. Once it is fixed, add it to test_findings.py.
"""

import logging
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["otdp_host", "sims", "virtual_bus"]):
    from virtual_bus.system.namespace import isolate

    isolate()  # A VXI-11 client may ask the bench to connect to any port of its host.

    from tests.abuse.targets import SEEDS

    for target, seeds in SEEDS.items():  # A first run instruments the modules that are imported late.
        for seed in seeds if sys.argv[2:] == [target.__name__] else ():
            target(seed)

TARGETS = {target.__name__: target for target in SEEDS}
TOKEN = re.compile(rb'"(?:[^"\\\n]|\\.)*"|[\w.+-]+')
AWKWARD = [
    *b"0 -1 -0 0.5 1e-400 1e300 1e999 1e32000 NaN".split(),
    *b'null true [] {} [[1]] {"a":{}} "" "\\ud800" "\\u0000"'.split(),
    *(
        b"9" * 30,
        b"9" * 400,  # Too large for a float, but not for int().
        b"9" * 5000,
        b'"%s"' % (b"x" * 3900),
        "\N{SUPERSCRIPT TWO}\N{ARABIC-INDIC DIGIT ONE}".encode(),
    ),
]


def mutate(data, longest, seed):
    """Half the time, replace a whole token, because changing single bytes nearly always breaks the syntax."""
    chance, tokens = random.Random(seed), list(TOKEN.finditer(data))
    if not tokens or chance.random() < 0.5:
        return atheris.Mutate(data, longest)
    old, new = chance.choice(tokens), chance.choice([chance.choice(AWKWARD), chance.choice(tokens)[0]])
    return (data[: old.start()] + new + data[old.end() :])[:longest]


def fuzz(name, seconds):
    logging.disable(logging.WARNING)
    logging.root.addHandler(logging.NullHandler())  # Errors quote the input, which would garble a terminal.
    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(SEEDS[TARGETS[name]]):
            Path(corpus, str(number)).write_bytes(seed)
        limits = [
            f"-max_total_time={seconds}",
            "-max_len=8192",
            "-timeout=20",
            "-verbosity=0",
            "-print_final_stats=1",
        ]
        atheris.Setup(
            [sys.argv[0], corpus, f"-artifact_prefix={name}-", *limits], TARGETS[name], custom_mutator=mutate
        )
        atheris.Fuzz()


if __name__ == "__main__":
    seconds, *names = sys.argv[1:] or ["60"]
    if len(names) == 1:
        fuzz(names[0], seconds)
    # libFuzzer ends its process, so each target needs its own.
    runs = [subprocess.run([sys.executable, "-m", __spec__.name, seconds, name]) for name in names or TARGETS]
    sys.exit(any(run.returncode for run in runs))
