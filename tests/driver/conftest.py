import json
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest


@pytest.fixture
def run(tmp_path):
    """`dualimpl run` in a folder of its own. It must leave no file behind in its temporary folder."""

    def run(*words, **variables):
        report, scratch = tmp_path / "report.json", tmp_path / ("a long name with spaces " * 5)
        scratch.mkdir(exist_ok=True)
        report.unlink(missing_ok=True)
        command = [sys.executable, "-m", "dualimpl", "run", "--json", report, *words]
        environment = os.environ | {"TMPDIR": str(scratch)} | variables
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300
        )
        assert not list(scratch.glob("dualimpl*"))
        summary = json.loads(report.read_text()) if report.exists() else {}
        return SimpleNamespace(
            **summary | {"status": done.returncode, "out": done.stdout, "err": done.stderr}
        )

    return run
