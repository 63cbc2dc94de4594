"""The build: Hatchling's, with the kernels compiled into the wheel for this machine.

`pip install` builds the wheel where it will run, so the first fit need not wait. On another
processor, or with another Python or Numba, hatfit ignores these kernels and compiles its own.
"""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory

from hatchling import build
from hatchling.build import *  # noqa: F403
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_COMPILE = "from hatfit.api.warmup import compile_kernels; compile_kernels()"
_PATIENCE = 900  # seconds


def get_requires_for_build_wheel(config_settings=None):
    """Add what compiling needs. A hook's own list would also be installed for editable builds."""
    required = build.get_requires_for_build_wheel(config_settings)
    if os.environ.get("HATCH_BUILD_NO_HOOKS") in ("1", "true"):
        return required
    project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))
    unused = project["tool"]["hatch"]["build"]["targets"]["wheel"]["hooks"]["custom"]["without"]
    dependencies = project["project"]["dependencies"]
    return required + [each for each in dependencies if re.match(r"\w+", each)[0] not in unused]


class KernelsHook(BuildHookInterface):
    """Puts the kernels into a wheel, unless it is editable."""

    def initialize(self, version, build_data):
        """Compile them. If that fails, the wheel is pure Python and compiles on first use."""
        self._cache = TemporaryDirectory()
        if version == "editable":
            return
        try:
            subprocess.run(
                [sys.executable, "-B", "-c", _COMPILE],
                cwd=Path(self.root, "src"),
                env={**os.environ, "NUMBA_CACHE_DIR": self._cache.name},
                timeout=_PATIENCE,
                check=True,
            )
        except (OSError, subprocess.SubprocessError) as error:
            self.app.display_warning(f"The wheel will have no compiled kernels: {error}")
            return
        for path in Path(self._cache.name).rglob("*.kernel"):
            build_data["force_include"][str(path)] = f"hatfit/kernels/{path.name}"
            build_data.update(pure_python=False, infer_tag=True)

    def finalize(self, version, build_data, artifact_path):
        """Remove the kernels' temporary folder."""
        self._cache.cleanup()
