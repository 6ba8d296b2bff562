"""Measures ONNX models on the machine that it runs on.

It is sent to boards as text, so it stands alone, needs only numpy and onnxruntime, and is valid Python 3.6.
Each request and reply is a line of JSON, followed by as many raw bytes as its `bytes` field says.
"""

import errno
import glob
import hashlib
import json
import os
import platform
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any, Dict, List, Optional, Tuple

GREETING = b"edgenas agent ready\n"
Message = Dict[str, Any]

if platform.machine() == "aarch64" and sys.version_info[:2] == (3, 6):
    os.environ.setdefault("OPENBLAS_CORETYPE", "ARMV8")  # or numpy 1.19.5 dies on import


class Refusal(Exception):
    """`args` are a kind that the caller knows, and the detail."""


def import_runtime() -> Tuple[Any, Any]:
    try:
        import numpy
        import onnxruntime
    except ImportError as error:
        raise Refusal("runtime", str(error)) from error
    return numpy, onnxruntime


class Model:
    def __init__(self, path: str, settings: Message, check_placement: bool = True) -> None:
        numpy, runtime = import_runtime()
        self.path, self.provider = path, settings["provider"]
        if self.provider not in runtime.get_available_providers():
            raise Refusal(
                "provider", "this onnxruntime has only " + ", ".join(runtime.get_available_providers())
            )
        if self.provider != "CPUExecutionProvider" and hasattr(runtime, "preload_dlls"):
            runtime.preload_dlls()  # CUDA and cuDNN from pip are on no search path
        options = runtime.SessionOptions()
        options.intra_op_num_threads = settings["threads"]
        options.log_severity_level = 3
        # Or the idle threads of every other loaded model would spin on the cores. Unknown before 1.13.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if release(runtime) < (1, 13):
            options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.enable_profiling = check_placement and self.provider != "CPUExecutionProvider"
        options.profile_file_prefix = path + ".profile"
        providers = [(self.provider, provider_options(path, settings, release(runtime)))]
        self.session = runtime.InferenceSession(path, options, providers=providers)
        self.session.disable_fallback()
        self.check_provider()
        noise = numpy.random.RandomState(0)
        self.feed = {
            each.name: noise.randn(*[size if isinstance(size, int) else 1 for size in each.shape]).astype("f")
            for each in self.session.get_inputs()
        }
        for _ in range(3):  # an engine is built on the first run, and memory planned on the second
            self.run()
        if options.enable_profiling:
            self.check_placement()

    def run(self) -> Any:
        return self.session.run(None, self.feed)

    def check_provider(self) -> None:
        actual = self.session.get_providers()[0]
        if actual != self.provider:
            raise Refusal("provider", "it failed to start, and onnxruntime fell back to " + actual)

    def check_placement(self) -> None:
        """Single nodes can fall back too, and only the profile tells on every release."""
        for event in json.loads(Path(self.session.end_profiling()).read_text()):
            details = event.get("args", {})
            heavy = any(word in details.get("op_name", "") for word in ("Conv", "Gemm", "MatMul"))
            if heavy and details.get("provider", self.provider) != self.provider:
                raise Refusal("fallback", "a {op_name} node ran on {provider}".format(**details))


def release(runtime: Any) -> Tuple[int, ...]:
    return tuple(int(part) for part in runtime.__version__.split(".")[:2])


def provider_options(path: str, settings: Message, version: Tuple[int, ...]) -> Message:
    if settings["provider"] != "TensorrtExecutionProvider":
        return {}
    # The runtime's own cache key ignores weights and shapes, so each model gets a folder to itself.
    options = {
        "trt_fp16_enable": settings["precision"] != "fp32",
        "trt_int8_enable": settings["precision"] == "int8",
        "trt_engine_cache_enable": True,
        "trt_engine_cache_path": str(Path(path).parent),
    }
    if version >= (1, 17):
        options.update(trt_timing_cache_enable=True, trt_timing_cache_path=str(Path(path).parent.parent))
    return options


def kilobytes(path: str, field: str) -> int:
    lines = Path(path).read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field + ":"))


def peak_resident_bytes() -> int:
    if sys.platform == "linux":  # getrusage would start from the parent process's peak
        return 1024 * kilobytes("/proc/self/status", "VmHWM")
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def added_memory_bytes(path: str, settings: Message) -> int:
    """Only right in a new process: the runtime keeps whatever it once took."""
    import_runtime()
    # A Jetson's GPU takes the same RAM, but outside the process's own count.
    shared = settings["provider"] != "CPUExecutionProvider" and Path("/etc/nv_tegra_release").exists()
    available = kilobytes("/proc/meminfo", "MemAvailable") if shared else 0
    idle = peak_resident_bytes()
    model = Model(path, settings, check_placement=False)
    model.run()
    taken = 1024 * (available - kilobytes("/proc/meminfo", "MemAvailable")) if shared else 0
    return max(peak_resident_bytes() - idle, taken)


def read_files(patterns: List[str]) -> Dict[str, str]:
    root = os.environ.get("EDGENAS_BOARD_ROOT", "")
    texts = {}
    for pattern in patterns:
        for path in sorted(glob.glob(glob.escape(root) + pattern)):
            try:
                with open(path, errors="replace") as file:
                    texts[path[len(root) :]] = file.read(4096).strip("\0\n ")
            except OSError:
                continue
    return texts


def tool_output(command: List[str]) -> Optional[str]:
    try:
        done = subprocess.check_output(
            command, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, timeout=10
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return done.decode(errors="replace")


class Agent:
    def __init__(self, source: str) -> None:
        self.source = source
        self.folder: Optional[str] = None
        self.models: Dict[str, Model] = {}

    def describe(self) -> Message:
        runtime = import_runtime()[1]
        return {
            "python": platform.python_version(),
            "machine": platform.machine(),
            "cores": os.cpu_count(),
            "memory_bytes": os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
            "runtime_version": runtime.__version__,
            "providers": runtime.get_available_providers(),
        }

    def read(self, patterns: List[str], tools: Dict[str, List[str]]) -> Message:
        outputs = {name: tool_output(command) for name, command in tools.items()}
        return {"texts": dict(read_files(patterns), **{name: text for name, text in outputs.items() if text})}

    def load(self, settings: Message, payload: bytes) -> Message:
        name = hashlib.sha256(payload + json.dumps(settings, sort_keys=True).encode()).hexdigest()
        try:
            self.folder = self.folder or tempfile.mkdtemp(prefix="edgenas-")
            path = Path(self.folder, name, "model.onnx")
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(payload)
        except OSError as error:
            raise Refusal("disk", "{} in {}".format(error.strerror, self.folder or "TMPDIR")) from error
        self.models[name] = Model(str(path), settings)
        return {"name": name}

    def unload(self, keep: List[str]) -> Message:
        for name in set(self.models) - set(keep):
            del self.models[name]
        for path in list(Path(self.folder).glob("*/model.onnx")) if self.folder else []:
            if path.parent.name not in keep:
                shutil.rmtree(str(path.parent))
        return {}

    def time(self, names: List[str], seconds: float, rounds: int) -> Message:
        """Shuffled rounds, so that a busy spell falls on every model alike. Gives each visit's best run."""
        samples: Dict[str, List[float]] = {name: [] for name in names}
        order = list(names)  # a name given twice is visited twice
        deadline = time.monotonic() + seconds
        while rounds > 0 or time.monotonic() < deadline:
            rounds -= 1
            random.shuffle(order)
            for name in order:
                run = self.models[name].run
                times: List[float] = []
                # The first runs refill the caches; a slow model needs fewer for that.
                while len(times) < 2 or (len(times) < 5 and sum(times) < 0.02):
                    start = time.perf_counter()
                    run()
                    times.append(time.perf_counter() - start)
                samples[name].append(1000 * min(times))
        for name in names:
            self.models[name].check_provider()
        return {"samples_ms": [samples[name] for name in names]}

    def memory(self, name: str, settings: Message) -> Message:
        command = [sys.executable, "-B", "-c", BOOTSTRAP, self.models[name].path, json.dumps(settings)]
        output = subprocess.check_output(command, input=(json.dumps(self.source) + "\n").encode())
        return {"memory_bytes": int(output.split()[-1])}

    def infer(self, name: str, payload: bytes) -> Message:
        """The payload is float32 inputs, back to back."""
        model = self.models[name]
        ((key, example),) = model.feed.items()
        inputs = import_runtime()[0].frombuffer(payload, "<f4").reshape((-1,) + example.shape)
        return {"classes": [int(model.session.run(None, {key: each})[0].argmax()) for each in inputs]}

    def watch(self, name: str, patterns: List[str], seconds: float) -> Message:
        """Read files again and again while a model runs flat out."""
        readings = []
        finished = threading.Event()

        def sample() -> None:
            while not finished.wait(seconds / 20):
                readings.append(read_files(patterns))

        sampler = threading.Thread(target=sample, daemon=True)
        sampler.start()
        start, runs = time.monotonic(), 0
        try:
            while time.monotonic() < start + seconds:
                self.models[name].run()
                runs += 1
        finally:
            finished.set()
        mean_ms = 1000 * (time.monotonic() - start) / runs
        sampler.join()
        return {"readings": readings, "mean_ms": mean_ms}

    def answer(self, request: Message) -> Message:
        try:
            reply: Message = getattr(self, request.pop("action"))(**request)
        except Refusal as refusal:
            return {"error": refusal.args[0], "detail": refusal.args[1]}
        except Exception as error:  # the runtime's errors share no other base
            full = os.strerror(errno.ENOSPC) in str(error)
            return {"error": "disk" if full else "model", "detail": str(error)}
        return reply


def serve(source: str) -> None:
    # Replies get a descriptor of their own, so that nothing a library prints can get among them.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    for name in ("SIGHUP", "SIGTERM", "SIGINT"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda *_: sys.exit(1))
    agent = Agent(source)
    try:
        replies.write(b"\n" + GREETING)
        replies.flush()
        for line in sys.stdin.buffer:
            request = json.loads(line.decode())
            if "bytes" in request:
                request["payload"] = sys.stdin.buffer.read(request.pop("bytes"))
            replies.write(json.dumps(agent.answer(request)).encode() + b"\n")
            replies.flush()
    finally:
        if agent.folder:
            shutil.rmtree(agent.folder, ignore_errors=True)


def main(source: str) -> None:
    if len(sys.argv) > 1:
        print(added_memory_bytes(sys.argv[1], json.loads(sys.argv[2])))
    else:
        serve(source)


# Runs this file from the first line of stdin, without importing from the working directory.
BOOTSTRAP = (
    "import sys; sys.path[:] = filter(None, sys.path); import json; "
    "source = json.loads(sys.stdin.buffer.readline().decode()); exec(source); main(source)"
)
