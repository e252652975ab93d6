"""ONNX Runtime, set up the same way for every use."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand.inference.prediction import Images
from evenhand.machine.threads import usable_cpus

# ONNX Runtime reports its use to Microsoft unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

PIXELS_PER_RUN = 128 * 128  # with more, the activations leave the processor's cache


def open_session(model: Path | bytes, files: Sequence[bytes] = ()) -> Any:
    """The model's external data stays in `files`, which it names by number."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = usable_cpus()
    options.log_severity_level = 4  # its errors are raised too
    # A thread that spins takes a core from the other runs, from decoding and from other programs.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if files:
        names, sizes = [*map(str, range(len(files)))], [*map(len, files)]
        options.add_external_initializers_from_files_in_memory(names, files, sizes)
        # Copying and repacking the weights would slow the start, and gain a run next to nothing.
        for key in ("use_external_initializer_file_buffers_directly", "disable_prepacking"):
            options.add_session_config_entry(f"session.{key}", "1")
    # Its fallback prints to standard output.
    providers = ["CPUExecutionProvider"]
    session = onnxruntime.InferenceSession(model, options, providers, enable_fallback=0)
    session.files = files  # which must live as long as it does
    return session


def run_images(session: Any, images: Images, singly: bool = False) -> list[NDArray[Any]]:
    """The outputs for a batch, whose parts run side by side. That beats sharing out each operator.

    int8 needs `singly`, since it scales a batch as a whole, and each image would sway the others.
    """
    step = 1 if singly else _images_per_run(images.shape[1])
    parts = [{"image": images[start : start + step]} for start in range(0, len(images), step)]
    with ThreadPoolExecutor(usable_cpus()) as pool:
        outputs = list(pool.map(partial(session.run, None), parts))
    return [np.concatenate(output) for output in zip(*outputs, strict=True)]


def batch_size(image_size: int) -> int:
    """Enough that the threads seldom wait for the last of them."""
    return 8 * usable_cpus() * _images_per_run(image_size)


def _images_per_run(image_size: int) -> int:
    return max(1, PIXELS_PER_RUN // image_size**2)
