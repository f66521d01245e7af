"""Real processes: signals, a full disk and a cluster on loopback."""

import contextlib
import json
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import time

from runs import CVAE, DATA, assert_identical, distance, state, train

from tf_cardio.training.interruption import Interrupted, deferred_signals

PATIENCE_SECONDS = 240


@contextlib.contextmanager
def training(folder, *flags, **options):
    command = [sys.executable, "-m", "tf_cardio", "train", f"--model_dir={folder}", *DATA, *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(path, process):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not path.exists():
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_ctrl_c_is_deferred_as_sigterm_is():
    with deferred_signals() as received:
        signal.raise_signal(signal.SIGINT)
    assert Interrupted(1, *received).exit_status == 130


def test_signal_saves_first_and_the_run_carries_on_exactly(trained, tmp_path):
    with training(tmp_path, *CVAE, "--steps=8") as process:
        wait_for(tmp_path / "checkpoints/ckpt-0.index", process)
        process.send_signal(signal.SIGTERM)
        message = process.communicate(timeout=PATIENCE_SECONDS)[1]
    assert process.returncode == 143
    step = int(message.split("saved at step ")[1].split(";")[0])
    assert (tmp_path / f"checkpoints/ckpt-{step}.index").exists()
    train(tmp_path, *CVAE, "--steps=8")
    assert_identical(state(tmp_path, 8), state(trained(*CVAE, "--steps=8"), 8))


def test_failed_save_leaves_the_previous_checkpoint(trained, tmp_path):
    def limit_file_size():
        # Writes past this fail as on a full disk. A model fits, a checkpoint doesn't.
        resource.setrlimit(resource.RLIMIT_FSIZE, (10**7, 10**7))

    folder = shutil.copytree(trained(*CVAE, "--steps=4"), tmp_path / "model")
    with training(folder, *CVAE, "--steps=8", preexec_fn=limit_file_size) as process:
        message = process.communicate(timeout=PATIENCE_SECONDS)[1]
    assert process.returncode == 1
    assert "could not be saved" in message.splitlines()[-1]
    assert not list(folder.glob("checkpoints/ckpt-8*"))
    train(folder, *CVAE, "--steps=8")
    assert_identical(state(folder, 8), state(trained(*CVAE, "--steps=8"), 8))


@contextlib.contextmanager
def cluster(folder, *flags):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        workers = [f"127.0.0.1:{server.getsockname()[1]}" for server in (a, b)]
    configs = [
        {"cluster": {"worker": workers}, "task": {"type": "worker", "index": i}} for i in (0, 1)
    ]
    with contextlib.ExitStack() as stack:
        yield [
            stack.enter_context(
                training(folder, *flags, env=os.environ | {"TF_CONFIG": json.dumps(c)})
            )
            for c in configs
        ]


def test_two_workers_survive_a_kill(trained, tmp_path):
    flags = *CVAE, "--steps=4", "--checkpoint_minutes=0"
    with cluster(tmp_path, *flags) as (chief, other):
        wait_for(tmp_path / "checkpoints/ckpt-1.index", chief)
        other.kill()
    assert not (tmp_path / "checkpoints/ckpt-4.index").exists()
    with cluster(tmp_path, *flags) as processes:
        messages = [process.communicate(timeout=PATIENCE_SECONDS)[1] for process in processes]
    assert [process.returncode for process in processes] == [0, 0], messages
    assert "Carrying on from step" in messages[0]
    # One event file for each start of the chief, and none from the other worker.
    assert len(list(tmp_path.glob("tensorboard/*"))) == 2
    mirrored = trained(*CVAE, "--steps=4", "--cpu_replicas=2")
    expected = state(mirrored, 4)
    print(distance(state(tmp_path, 4), expected), distance(state(mirrored, 0), expected))
    assert distance(state(tmp_path, 4), expected) < 1e-4 * distance(state(mirrored, 0), expected)
