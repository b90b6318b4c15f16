"""Adds `otdp_sim.pth` to each kind of install. Everything else is in pyproject.toml.

While a bench's variable is set, that file puts the hook's folder first on `sys.path`. Python then finds our
`sitecustomize` even if it ignores PYTHONPATH, or was given another.
"""

from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

HOOK = "sims/client/hook"
# Python runs a line that starts with `import`. Its caller's `sitedir` is the folder that holds the file.
LINE = (
    'import os, sys; "OTDP_SIM_NAMES" in os.environ and "sitecustomize" not in sys.modules'
    ' and sys.path.insert(0, os.path.join(sys._getframe(1).f_locals["sitedir"], {hook!a}))\n'
)


class BuildWithHook(build_py):
    def run(self) -> None:
        super().run()
        folder, hook = self.build_lib, HOOK
        if self.editable_mode:  # The sources stay where they are, and nothing is taken from `build_lib`.
            folder, hook = self.get_finalized_command("install").install_lib, str(Path(HOOK).resolve())
        Path(folder, "otdp_sim.pth").write_text(LINE.format(hook=hook))


setup(cmdclass={"build_py": BuildWithHook})
