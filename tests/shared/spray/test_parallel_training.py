import subprocess
import sys

import pytest

# No `__main__` guard. It prints the forks, and a hash of the model's card and graphs.
SCRIPT = """
import hashlib, os
from burnish import parallel
from burnish.sim.booth import Booth
from burnish.spray.training import train
from burnish.spray.trials import Trials

booth, forks = Booth(3), []
os.register_at_fork(before=lambda: forks.append(1))
settings = booth.sample_settings(16)
trials = Trials.from_columns(settings, booth.simulate_readings(settings))
for core_count in 1, 2:
    parallel.count_cores = lambda: core_count
    model = train(trials)
    content = repr((model.card.targets, model.card.validation, model.graphs))
    print(len(forks), hashlib.sha256(content.encode()).hexdigest())
"""


@pytest.mark.integration
@pytest.mark.skipif(sys.platform != "linux", reason="Training forks only on Linux")
def test_unguarded_script_trains_the_same_model_on_any_core_count(tmp_path):
    (script := tmp_path / "train.py").write_text(SCRIPT)
    output = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    serial, forked = (line.split() for line in output.stdout.splitlines())
    assert int(serial[0]) == 0 < int(forked[0])
    assert serial[1] == forked[1]
