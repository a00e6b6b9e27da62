"""Builds the colep command into the wheel, so that installing the wheel needs no Go."""

import os
import re
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

OLDEST_GLIBC_MINOR = 17  # pip knows no older tag for some processors


class CommandHook(BuildHookInterface):
    """Adds colep, bin/colep-gpu if scripts/build-gpu has made it, and their licences."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if not shutil.which("go"):
            raise SystemExit("Building colep needs Go and a C compiler. A wheel needs neither.")
        self.staging = tempfile.TemporaryDirectory()
        commands = [Path(self.staging.name, "colep")]
        self.output("go", "build", "-trimpath", "-ldflags=-s -w", "-o", commands[0], "./cmd/colep")
        if (gpu := Path(self.root, "bin/colep-gpu")).exists():
            if self.source_of(gpu) != self.source_of(commands[0]):
                raise SystemExit(
                    f"{gpu} is of another commit: run scripts/build-gpu, or delete it."
                )
            commands.append(gpu)
        notices = Path(self.staging.name, "THIRD_PARTY_NOTICES.txt")
        notices.write_bytes(self.output("scripts/third-party-notices", *commands))

        build_data["shared_scripts"] = {str(command): command.name for command in commands}
        build_data["extra_metadata"] = {str(notices): notices.name}
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{platform_tag(commands)}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.staging.cleanup()

    def output(self, *command: str | Path) -> bytes:
        return subprocess.check_output(
            command, cwd=self.root, env=os.environ | {"CGO_ENABLED": "1"}
        )

    def source_of(self, command: Path) -> list[bytes]:
        lines = self.output("go", "version", "-m", command).splitlines()
        return [line for line in lines if b"vcs.revision" in line]


def platform_tag(commands: list[Path]) -> str:
    """On Linux it names the newest glibc whose symbols are used, so that pip can refuse older."""
    platform = re.sub(r"[-.]", "_", sysconfig.get_platform())
    symbols = b"".join(command.read_bytes() for command in commands)
    minors = [int(minor) for minor in re.findall(rb"\0GLIBC_2\.(\d+)", symbols)]
    if not minors:
        return platform
    return platform.replace("linux", f"manylinux_2_{max(OLDEST_GLIBC_MINOR, *minors)}")
