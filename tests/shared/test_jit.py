import subprocess
import sys

import pytest


@pytest.mark.integration
def test_cached_kernel_follows_an_edit_of_its_callee(tmp_path):
    header = "from burnish.jit import compile_jit\n"
    (tmp_path / "caller.py").write_text(
        f"{header}from callee import get_limit\n@compile_jit()\ndef run(): return get_limit()\n"
    )
    for limit in (1, 22):
        callee = f"{header}@compile_jit()\ndef get_limit(): return {limit}\n"
        (tmp_path / "callee.py").write_text(callee)
        command = [sys.executable, "-c", "import caller; print(caller.run())"]
        assert int(subprocess.check_output(command, cwd=tmp_path)) == limit
