"""Times tf_cardio and its peers side by side. Run it on an idle machine.

    python benchmarks/speed.py ACDC_DIR [--peer_python=P] [--cvae_dir=C] [--only=NAME,...]

P is a Python with `benchmarks/peers.txt` installed, for nnU-Net. C is a trained CVAE_123, for the
confidence map, whose time depends on the weights. Each piece of work has a process of its own, in
which the two sides take turns. A time is the median of the turns.
"""

import argparse
import contextlib
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nibabel as nib
import numpy as np
from scaling import COMMAND

import tf_cardio
from tf_cardio.core.runtime import start_tensorflow
from tf_cardio.datasets import cohorts
from tf_cardio.experiments.flagfiles import load_settings
from tf_cardio.experiments.text_tables import markdown
from tf_cardio.io import nifti
from tf_cardio.models.reconstructor import acquisition
from tf_cardio.phantom import scans

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent / "tests"))


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def in_turns(*works, turns=5, warm_up=2):
    times = [[seconds(work) for work in works] for _ in range(warm_up + turns)][warm_up:]
    return [statistics.median(each) for each in zip(*times, strict=True)]


def row(work, peer, ours_s, peer_s, note=""):
    cells = {"Work": work, "Beside": peer, "Ours [s]": f"{ours_s:.3g}", "Peer [s]": f"{peer_s:.3g}"}
    return cells | {"Ratio": f"{peer_s / ours_s:.1f}×", "": note}


def peak_gb(who=resource.RUSAGE_SELF):
    return resource.getrusage(who).ru_maxrss / 1e6


def subject(arguments):
    """The ED and ES files of the first subject with ten slices, the usual number."""
    for folder in sorted(arguments.acdc_dir.rglob("patient???")):
        paths = sorted(folder.glob("*_frame??.nii.gz"))
        if nib.load(paths[0]).shape[2] == 10:
            return paths
    raise SystemExit("No subject has ten slices.")


def blended_cine(paths, frames):
    """ED and ES, blended over the frames."""
    ed, es = map(nifti.read_nifti, paths)
    share = np.sin(np.linspace(0, np.pi, frames, dtype=np.float32)) ** 2
    cine = ed.array[..., None] * (1 - share) + es.array[..., None] * share
    return ed.with_array(cine.astype(np.int16))


def segment(arguments):
    start_tensorflow()
    import stock_layers
    import tensorflow as tf

    from tf_cardio.models.segmenter import pipeline

    if arguments.float32:
        pipeline.quickest_precision = lambda: "float32"
    paths, images = subject(arguments), tf.random.normal((20, 256, 224, 1))
    vanilla = tf.function(stock_layers.segmentation_network(is_vanilla=True))

    def forward(size):
        return lambda: [vanilla(batch) for batch in tf.split(images, 20 // size)]

    ours, *peer = in_turns(lambda: tf_cardio.segment(paths), forward(2), forward(10), turns=7)
    work = "Warm `segment`, ED and ES"
    yield row(work, "Vanilla CNN, forward pass", ours, min(peer))
    if not arguments.peer_python:
        return
    command = [arguments.peer_python, HERE / "nnunet_peer.py", "20"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command, **pipes) as child, tempfile.TemporaryDirectory() as folder:

        def nnunet():
            child.stdin.write(b"\n")
            float(child.stdout.readline())

        nifti.write_nifti(path := Path(folder, "cine.nii.gz"), blended_cine(paths, 24))
        works = nnunet, lambda: tf_cardio.segment(paths), lambda: tf_cardio.segment(path)
        peer, ours, cine = in_turns(*works, turns=7, warm_up=1)
    yield row(work, "nnU-Net, forward pass", ours, peer)
    yield row("Warm `segment`, 24 frames", "12 × that forward pass", cine, 12 * peer)


def level_set(arguments):
    start_tensorflow()
    import numpy_level_set
    from scipy import ndimage

    from tf_cardio.datasets import stacks
    from tf_cardio.papers.dnls.level_set import NestedLevelSet
    from tf_cardio.papers.dnls.regions import regions_of

    cases = cohorts.find_cases(load_settings(f"--data_dir={arguments.acdc_dir}"))
    labels = [stacks.on_network_grid(stacks.prepare_stack(case))[1] for case in cases[:4]]
    regions = regions_of(np.concatenate(labels)[:24], "biventricular")
    P = ndimage.gaussian_filter(np.eye(3, dtype=np.float32)[regions], (0, 1.5, 1.5, 0))
    g, flow, found = P.max(-1) ** 4, NestedLevelSet(), {}
    flow(P, g)
    times = in_turns(
        lambda: found.update(ours=flow(P, g).numpy()),
        lambda: found.update(peer=numpy_level_set.level_set(P, g)),
        turns=3,
        warm_up=0,
    )
    differ = np.not_equal(*(np.digitize(phi, (0, 8)) for phi in found.values())).sum()
    yield row("Level set, 24 slices", "NumPy", *times, f"{differ} of {g.size:,} labels differ")


def _training(arguments, flags, twin, stock_loss, name, run):
    """Both sides take their batches from our input pipeline, in runs of `run` steps."""
    start_tensorflow()
    import keras
    import tensorflow as tf

    from tf_cardio.experiments import training
    from tf_cardio.training import loop, optimizer, pipeline, strategy

    settings = load_settings(*flags, f"--data_dir={arguments.acdc_dir}")
    devices = strategy.choose_strategy(0)
    task = training.new_task(settings, cohorts.load_cohort(settings))
    with devices.scope():
        model = loop.new_model(task, "float32")
        (stage,) = task.stages(model)
        step = loop.step_function(devices, stage, optimizer.new_optimizer(settings, stage, 100))
    stock, adam = twin(model), keras.optimizers.Adam(settings.learning_rate)

    @tf.function
    def stock_step(batch):
        with tf.GradientTape() as tape:
            loss = stock_loss(stock, batch)
        adam.apply(tape.gradient(loss, stock.trainable_variables), stock.trainable_variables)
        return loss

    stock_batches = iter(pipeline.distributed_batches(task, devices, 0, 1000))
    batches = iter(pipeline.distributed_batches(task, devices, 0, 1000))
    first = float(step(batches, tf.constant(0.0))["loss"]), float(stock_step(next(stock_batches)))
    ours, peer = in_turns(
        lambda: [step(batches, tf.constant(0.0)) for _ in range(run)],
        lambda: [stock_step(next(stock_batches)) for _ in range(run)],
        turns=3,
        warm_up=1,
    )
    yield row(
        name, "Stock Keras layers", ours / run, peer / run, "Losses {:.5f}, {:.5f}".format(*first)
    )


def dnls_step(arguments):
    start_tensorflow()
    import stock_layers

    from tf_cardio.papers.dnls import eq4_to_6_losses as losses

    def loss(stock, batch):
        y = stock(batch["U"], training=True)
        logits = {"regions": y[..., :-1], "edges": y[..., -1]}
        return losses.objective(batch["R"], logits, 1.0)["loss"]

    flags = "--model=dnls", "--batch_size=4", "--slices_per_subject=1"
    return _training(
        arguments, flags, stock_layers.dnls_twin, loss, "DNLS step, 4 slices of 160²", 2
    )


def cvae_step(arguments):
    start_tensorflow()
    import stock_layers
    from keras import ops

    from tf_cardio.papers.cvae import eq1_loss as losses

    def loss(stock, batch):
        logits, *posterior = stock(batch)
        misfit = losses.dice_loss(batch["Y"], logits)
        return ops.mean(misfit) + ops.mean(losses.kl_divergence(*posterior))

    flags = ["--flagfile=cvae_123.cfg"]
    return _training(arguments, flags, stock_layers.cvae_twin, loss, "CVAE_123 step, 8 shapes", 10)


def confidence(arguments):
    start_tensorflow()
    import stock_layers
    import tensorflow as tf

    from tf_cardio.datasets import shapes
    from tf_cardio.layers.fast.confidence import confidence_map
    from tf_cardio.papers.cvae.views import cut_views
    from tf_cardio.training.model_folder import load_model

    if not arguments.cvae_dir:
        return
    wall = shapes.aligned_distance(scans.label_volume(scans.generate_heart(1, "healthy"))) < 0
    model, views = load_model(arguments.cvae_dir), np.float32(cut_views(wall)[None])
    (ours,) = in_turns(lambda: confidence_map(model, views, 1000), turns=1, warm_up=1)
    memory, decoder = peak_gb(), stock_layers.cvae_twin(model).decoder
    decode = tf.function(
        lambda total: total + tf.cast(decoder(tf.random.normal((1, 250))) > 0, "float32")
    )
    total = tf.zeros((1, 80, 80, 80, 1))
    (peer,) = in_turns(lambda: [decode(total) for _ in range(50)], turns=3, warm_up=1)
    note = f"{memory:.1f} GB; the peer is 20 × 50 samples"
    yield row("Confidence map, 1,000 samples", "Stock layers, one at a time", ours, 20 * peer, note)


def reconstruct(arguments):
    start_tensorflow()
    from tf_cardio.models.reconstructor.evaluation import Truth

    truth = Truth(scans.label_volume(scans.generate_heart(1, "dilated")))
    protocol, rng = acquisition.PROTOCOLS["three_views"], np.random.default_rng(0)
    planes, _ = acquisition.acquire(lambda: truth.volume.at, truth.extent_mm, protocol, rng)
    views = [nifti.to_image(plane.as_volume()) for plane in planes]
    (ours,) = in_turns(lambda: tf_cardio.reconstruct(views).meshes())
    yield row(
        "Warm `reconstruct`, three views to meshes",
        "The quickest published",
        ours,
        5,
        "Not run here",
    )


def cohort(arguments):
    """Each cine is an ACDC subject's ED and ES, blended over 10 frames."""
    from tf_cardio.io.scan import read_scan
    from tf_cardio.pipelines import segment

    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{index}.nii.gz") for index in range(arguments.cines)]
        subjects = sorted(arguments.acdc_dir.rglob("patient???"))[::-8]
        for index, path in enumerate(paths):
            if index >= len(subjects):
                path.hardlink_to(paths[index % len(subjects)])
                continue
            phases = sorted(subjects[index].glob("*_frame??.nii.gz"))
            nifti.write_nifti(path, blended_cine(phases, 10))
        command = [*COMMAND, "segment", *paths, f"--output_dir={folder}/results"]
        ours = seconds(lambda: subprocess.run(command, check=True, capture_output=True))
        model = segment.load_segmenter(None)
        stacks = [read_scan(path).stack for path in paths[: len(subjects)]]
        model(stacks[0])
        each = [seconds(lambda stack=stack: model(stack)) for stack in stacks]
    peer = sum(each[index % len(each)] for index in range(len(paths)))
    note = f"{ours / peer:.2f} times as long; {peak_gb(resource.RUSAGE_CHILDREN):.1f} GB"
    yield row(f"`tf-cardio segment`, {len(paths)} cines", "Our own model time", ours, peer, note)


def cold_start(arguments):
    def ours():
        with tempfile.TemporaryDirectory() as folder:
            command = [*COMMAND, "segment", subject(arguments)[0], f"--output_dir={folder}"]
            subprocess.run(command, check=True, capture_output=True)

    bare = [sys.executable, "-c", "import tensorflow"]
    times = in_turns(ours, lambda: subprocess.run(bare, capture_output=True), turns=3, warm_up=1)
    note = f"{times[0] - times[1]:+.1f} s"
    yield row("`tf-cardio segment`, one scan, cold", "`import tensorflow`", *times, note)


WORKS = segment, level_set, dnls_step, cvae_step, confidence, reconstruct, cohort, cold_start


def main():
    works = {work.__name__: work for work in WORKS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("acdc_dir", type=Path)
    parser.add_argument("--peer_python")
    parser.add_argument("--cvae_dir", type=Path)
    parser.add_argument("--only", default=",".join(works))
    parser.add_argument("--float32", action="store_true", help="segment without bfloat16")
    parser.add_argument("--busy", action="store_true", help="beside one other busy process")
    parser.add_argument("--cines", type=int, default=100)
    parser.add_argument("--child", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        print(json.dumps(list(works[arguments.child](arguments))))
        return
    rows = []
    with contextlib.ExitStack() as cleanup:
        if arguments.busy:
            cleanup.callback(subprocess.Popen([sys.executable, "-c", "while True: pass"]).kill)
        for name in arguments.only.split(","):
            child = [sys.executable, *sys.argv, f"--child={name}"]
            rows += json.loads(subprocess.check_output(child))
    print(f"{os.cpu_count()} cores\n\n{markdown(rows)}")


if __name__ == "__main__":
    main()
