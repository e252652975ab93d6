"""Check Evenhand on a GPU for as long as it is given, and leave the results in results/.

It runs the CUDA tests, then the speed benchmark, then the papers' runs side by side. Run it again
to go on from where it stopped. It exits with 1 if anything failed, and 0 if time merely ran out.
"""

# ruff: noqa: E402
import time

STARTED = time.monotonic()  # importing torch counts too

import argparse
import hashlib
import json
import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

import torch
from publish_results import publish

from evenhand.bench.results import RESULT
from evenhand.store.files import write_atomically

ROOT = Path(__file__).parents[1]
PYTHON = sys.executable
TESTS = [PYTHON, "-m", "pytest", "tests/engine", "-k", "gpu or cuda", "--verbose", "--color=no"]
NECA_EPOCHS = ["--batch=32", "--steps=200", "--epochs=8"]  # about the size of its paper's
SPEED = [PYTHON, "benchmarks/speed.py", "--device=cuda", *NECA_EPOCHS, "--rounds=2"]
BENCH = [PYTHON, "-m", "evenhand", "bench", "--device=cuda", "--seed=0"]
RUNS = [  # the most valuable first
    ("neca-cifar100-10", "neca"),
    ("neca-cifar100-10", "wa"),
    ("ito-cifar100-10", "ucir"),
    ("ito-cifar100-10", "ucir+ito"),
]
PARTS = ("tests", "speed", "runs")
SPEED_SECONDS = 240  # it cannot resume, so it starts only if it can have this long
CLOSING_SECONDS = 15  # kept back, to publish in
OUTCOME = re.compile(r"^(\S+::.+?) (PASSED|FAILED|ERROR|SKIPPED)\b", re.MULTILINE)
UNDER_WAY = re.compile(r"^(\S+::.+) \Z", re.MULTILINE)  # pytest names a test as it begins

Outcome = tuple[bool, str]  # whether all is well, and a line that says how it went


@dataclass(frozen=True)
class Check:
    work: Path  # models, checkpoints and logs
    results: Path
    deadline: float
    jobs: int = len(RUNS)
    data: Path | None = None
    parts: Sequence[str] = PARTS

    def __call__(self) -> Iterator[Outcome]:
        for part in PARTS:
            if part in self.parts:
                yield from getattr(self, part)()

    def tests(self) -> Iterator[Outcome]:
        """An outcome stands until the code changes."""
        file, source = self.results / "gpu-tests.json", _source_digest()
        saved = json.loads(file.read_bytes()) if file.exists() else {}
        if saved.get("source") != source:
            saved = {"source": source, "finished": False, "outcomes": {}}
        broken = False
        if not saved["finished"]:
            command = [*TESTS, *(f"--deselect={test}" for test in saved["outcomes"])]
            # A test that hangs must leave time for the rest.
            until = self.deadline if len(self.parts) == 1 else self._halfway()
            status = self._run({"tests": command}, until).get("tests")
            log = self._log("tests")
            said = log.read_text("utf-8") if log.exists() else ""
            saved["outcomes"] |= OUTCOME.findall(said)
            for test in UNDER_WAY.findall(said):  # it must not hold up the rest for ever
                if status is not None or saved.get("stopped") == test:
                    saved["outcomes"][test] = "TIMED OUT" if status is None else "CRASHED"
                saved["stopped"] = test
            # To pytest, 1 is a failed test, and 5 is none left to run.
            saved["finished"] = status in (0, 1, 5) and bool(saved["outcomes"])
            broken = status is not None and not saved["finished"]
            if saved["outcomes"] or "stopped" in saved:
                text = json.dumps(saved | _machine(), indent=1)
                write_atomically(file, f"{text}\n".encode())
        bad = [test for test, outcome in saved["outcomes"].items() if outcome != "PASSED"]
        rest = "" if saved["finished"] else ", and the rest have not run"
        passed = len(saved["outcomes"]) - len(bad)
        yield not bad, f"tests: {passed} passed, {len(bad)} did not{rest}"
        yield from ((False, f"  {saved['outcomes'][test]} {test}") for test in bad)
        if broken:
            yield self._failure("tests")

    def speed(self) -> Iterator[Outcome]:
        """With the GPU to itself. After one try that came to nothing, it leaves the runs be."""
        file, alone = self.results / "speed" / "gpu.json", len(self.parts) == 1
        if file.exists():
            yield True, f"speed: done, in {file}"
        elif self._log("speed").exists() and not alone:
            yield True, "speed: an earlier try did not end well. Try again with ONLY=speed"
        elif self.deadline - time.monotonic() < SPEED_SECONDS:
            yield True, f"speed: not started, since it needs {SPEED_SECONDS} s in one piece"
        else:
            until = self.deadline if alone else time.monotonic() + SPEED_SECONDS
            status = self._run({"speed": SPEED}, until).get("speed")
            if status == 0:
                write_atomically(file, self._log("speed").read_bytes())
                yield True, f"speed: done, in {file}"
            else:
                yield self._failure("speed") if status else (True, "speed: out of time")

    def runs(self) -> Iterator[Outcome]:
        homes = {f"{preset}.{spec}": Path(preset, spec, "seed-0") for preset, spec in RUNS}
        data = [f"--data={self.data.resolve()}"] if self.data else []
        commands = {
            name: [*BENCH, preset, f"--method={spec}", f"--out={self.work / preset}", *data]
            for name, (preset, spec) in zip(homes, RUNS, strict=True)
            if not (self.results / homes[name] / RESULT).exists()
        }
        try:
            statuses = self._run(commands, self.deadline, self.jobs)
        finally:
            for preset in dict(RUNS):
                list(publish(self.work / preset, self.results / preset))
        for name, home in homes.items():
            if statuses.get(name):
                yield self._failure(name)
            else:
                yield True, f"{name}: {_standing(self.results / home)}"

    def _run(
        self, commands: Mapping[str, Sequence[str]], until: float, jobs: int = 1
    ) -> dict[str, int]:
        """In their order, `jobs` at a time. Returns the status of each that ended in time."""
        waiting, running, statuses = list(commands), dict[str, subprocess.Popen[bytes]](), {}
        threads = max(1, torch.get_num_threads() // max(1, min(jobs, len(commands))))
        environment = os.environ | {"OMP_NUM_THREADS": str(threads), "PYTHONUNBUFFERED": "1"}
        self.work.mkdir(parents=True, exist_ok=True)
        try:
            while (waiting or running) and time.monotonic() < until:
                while waiting and len(running) < jobs:
                    name = waiting.pop(0)
                    running[name] = self._start(name, commands[name], environment)
                time.sleep(0.05)
                for name in [name for name, each in running.items() if each.poll() is not None]:
                    statuses[name] = running.pop(name).returncode
        finally:
            for process in running.values():  # a run has a checkpoint from its last epoch
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        return statuses

    def _start(
        self, name: str, command: Sequence[str], environment: Mapping[str, str]
    ) -> subprocess.Popen[bytes]:
        """In a process group, so that its own workers can be stopped with it."""
        with self._log(name).open("wb") as out, self._log(name, "err").open("wb") as err:
            return subprocess.Popen(
                command, cwd=ROOT, env=environment, stdout=out, stderr=err, process_group=0
            )

    def _halfway(self) -> float:
        return (time.monotonic() + self.deadline) / 2

    def _log(self, name: str, stream: str = "out") -> Path:
        return self.work / f"{name}.{stream}"

    def _failure(self, name: str) -> Outcome:
        said = [self._log(name, stream).read_text("utf-8", "replace") for stream in ("out", "err")]
        tail = "".join(f"\n  {line}" for line in "".join(said).splitlines()[-10:])
        return False, f"{name}: failed. {self._log(name, '*')} ends:{tail}"


def _standing(home: Path) -> str:
    if (home / RESULT).exists():
        run = json.loads((home / RESULT).read_bytes())
        return f"done, with {run['last']:.2f} last and {run['average']:.2f} on average"
    if not (home / "partial.json").exists():
        return "no task has finished yet"
    run = json.loads((home / "partial.json").read_bytes())
    return f"{run['tasks_finished']} of {run['tasks_in_all']} tasks, at {run['accuracy'][-1]:.2f}"


def _source_digest() -> str:
    files = sorted(file for top in ("src", "tests") for file in (ROOT / top).rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()


def _machine() -> dict[str, str]:
    return {"hardware": torch.cuda.get_device_name(), "torch": torch.__version__}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, required=True, help="it ends within this time")
    parser.add_argument("--data", type=Path, help="CIFAR-100, which is otherwise downloaded")
    parser.add_argument("--jobs", type=int, default=len(RUNS), help="runs that share the GPU")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--work", type=Path, default=ROOT / "runs" / "gpu-check")
    given = parser.parse_args()
    if not given.minutes >= 1 or given.jobs < 1:
        parser.error("MINUTES and JOBS must be 1 or more.")
    if not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU. Check nvidia-smi, and that torch is a CUDA build.")
    if not any(distributions(name="evenhand")):
        parser.error(f"Evenhand is not installed for {PYTHON}, and a result records its version.")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that it stops its runs and publishes
    deadline = STARTED + 60 * given.minutes - CLOSING_SECONDS
    work, results = given.work.resolve(), ROOT / "results"
    all_well = True
    for well, line in Check(work, results, deadline, given.jobs, given.data, given.only)():
        print(line, flush=True)
        all_well &= well
    return int(not all_well)


if __name__ == "__main__":
    sys.exit(main())
