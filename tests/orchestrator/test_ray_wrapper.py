import subprocess
from pathlib import Path

from support.sweeps import HFSWEEP, SMALL


def shell(command):
    script = f'eval "$({HFSWEEP} shell-init --folder "my wrapper")"; {command}'
    done = subprocess.run(["sh", "-c", script], capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def test_a_sweep_reaches_hfsweep():
    Path("my spec.yaml").write_text("\ufeff" + SMALL)
    status, output = shell("ray submit --set seeds=-1 'my spec.yaml'")
    assert status == 2
    assert "runs here" in output
    assert "--set: seeds" in output


def test_all_else_reaches_ray():
    Path("cluster.yaml").write_text("cluster_name: mine\nprovider:\n  sweep: 1\n")
    Path("spec.yaml").write_text(SMALL)
    assert "Missing argument 'SCRIPT'" in shell("ray submit cluster.yaml")[1]
    assert "Uploads and runs a script" in shell("ray submit cluster.yaml spec.yaml --help")[1]
    assert shell("ray --version")[1].startswith("ray, version")
