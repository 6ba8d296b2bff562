"""Device files: what a name such as `jetson` stands for."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from edgenas.errors import UserError, unknown_name
from edgenas.files import Record, read_text, reading, shipped_folder, user_folder
from edgenas.graph.write import Precision

type Provider = Literal["cpu", "cuda", "tensorrt"]

RUNTIME_PROVIDERS: dict[Provider, str] = {
    "cpu": "CPUExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "tensorrt": "TensorrtExecutionProvider",
}


class Settings(Record):
    provider: Provider = "cpu"
    precision: Precision = "fp32"
    threads: Annotated[int, Field(ge=1, le=1024)] = 1

    @property
    def settings(self) -> Settings:
        """These fields alone, out of a device or an identity."""
        return Settings(provider=self.provider, precision=self.precision, threads=self.threads)

    @property
    def symmetric_int8(self) -> bool:
        return self.provider == "tensorrt"

    def __str__(self) -> str:
        return f"{self.provider} provider, {self.precision}, {self.threads} thread{'s' * (self.threads > 1)}"


class Device(Settings):
    format_version: Literal[1] = 1
    name: str
    description: str = ""
    board: list[str] = []
    variants: list[str] = []
    estimates: list[str] = []
    gpu_int8: bool = True

    def runs_int8(self, provider: Provider) -> bool:
        """The CUDA provider has no int8 convolutions of its own."""
        return provider == "cpu" or (provider == "tensorrt" and self.gpu_int8)

    def is_board(self, hardware: str) -> bool:
        return not self.board or any(text.lower() in hardware.lower() for text in self.board)


def device_files() -> dict[str, Path]:
    folders = (shipped_folder("devices"), user_folder("devices"))
    return {path.stem: path for folder in folders for path in sorted(folder.glob("[!.]*.toml"))}


def load_device(name_or_path: str | Path) -> Device:
    path = Path(name_or_path)
    if path.suffix.lower() != ".toml":
        files = device_files()
        if str(name_or_path) not in files:
            raise unknown_name("device", str(name_or_path), files)
        path = files[str(name_or_path)]
    keys = ", ".join(key for key in Device.model_fields if key != "name")
    with reading("device file", path, f"Its keys are {keys}."):
        fields = tomllib.loads(read_text(path))
        if not fields:
            raise UserError(f"The device file {path} is empty. Its keys are {keys}.")
        return Device.model_validate({"name": path.stem} | fields)
