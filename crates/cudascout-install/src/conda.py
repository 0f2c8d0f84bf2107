"""Solves for and unpacks conda packages with rattler. `conda.rs` runs it.

A package is one line: its name, version, build, subdir, format and SHA-256, with spaces between.
"""

import asyncio
import json
import os
import re
import shutil
import sys
from pathlib import Path

sys.path.insert(0, sys.argv[1])

import rattler

# The oldest glibc that today's toolkits run on.
GLIBC = "2.28"


async def solve(channel: rattler.Channel, cache: Path, subdir: str, major: str) -> None:
    """Print the packages that satisfy the specs on standard input, for the platform `subdir`.

    A line that starts with `only ` is a constraint: it limits a version but requests no package.
    """
    lines = sys.stdin.read().splitlines()
    machine = {"__cuda": f"{major}.99"}
    machine |= {"__win": "10"} if subdir.startswith("win") else {"__unix": "0", "__linux": "4.18"}
    machine |= {"__glibc": GLIBC} if subdir.startswith("linux") else {}
    any_build = rattler.BuildString("0")
    records = await rattler.solve(
        [channel],
        [line for line in lines if not line.startswith("only ")],
        constraints=[line.removeprefix("only ") for line in lines if line.startswith("only ")],
        gateway=rattler.Gateway(cache_dir=cache, client=rattler.Client.default_client()),
        platforms=[rattler.Subdir(subdir), "noarch"],
        virtual_packages=[
            rattler.GenericVirtualPackage(
                rattler.PackageName(name), rattler.Version(version), any_build
            )
            for name, version in machine.items()
        ],
    )
    for record in sorted(records, key=lambda record: record.file_name):
        if record.sha256 is None:
            raise ValueError(f"the channel gives no SHA-256 for {record.file_name}")
        extension = "conda" if record.file_name.endswith(".conda") else "tar.bz2"
        name, sha256 = record.name.normalized, record.sha256.hex()
        print(name, record.version, record.build, record.subdir, extension, sha256)


async def download(channel: rattler.Channel, cache: Path, out: str, prefix: str) -> None:
    """Unpack each package on standard input in a numbered folder of `out`.

    Print their dependencies and prefix placeholders as JSON. rattler verifies the checksums while
    it installs the packages in `prefix`, which is then discarded.
    """
    records = []
    for line in sys.stdin:
        name, version, build, subdir, extension, sha256 = line.split()
        package = rattler.PackageRecord(
            name, version, rattler.BuildString(build), 0, subdir, sha256=bytes.fromhex(sha256)
        )
        file_name = f"{name}-{version}-{build}.{extension}"
        url = f"{channel.base_url.rstrip('/')}/{subdir}/{file_name}"
        records.append(rattler.RepoDataRecord(package, file_name, url, channel.base_url))
    await rattler.install(
        records,
        prefix,
        cache_dir=cache,
        client=rattler.Client.default_client(),
        execute_link_scripts=False,
        show_progress=sys.stderr.isatty(),
    )
    Path(out).mkdir()
    described = []
    for number, record in enumerate(records):
        name = f"{record.name.normalized}-{record.version}-{record.build}"
        described.append(take_package(cache / name, Path(out, str(number))))
    print(json.dumps(described))


def take_package(unpacked: Path, folder: Path) -> dict[str, object]:
    """Move an unpacked package to `folder`, with its metadata and licences, as in a conda prefix."""
    info = unpacked / "info"
    index = json.loads((info / "index.json").read_text(encoding="utf-8"))
    paths = json.loads((info / "paths.json").read_text(encoding="utf-8"))["paths"]
    for path in (path["_path"] for path in paths if path["path_type"] != "directory"):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (unpacked / path).rename(folder / path)
    (folder / "conda-meta").mkdir(parents=True, exist_ok=True)
    (folder / "conda-meta" / "history").touch()
    shutil.copy(info / "index.json", folder / "conda-meta" / f"{unpacked.name}.json")
    if (info / "licenses").is_dir():
        shutil.copytree(info / "licenses", folder / "share" / "licenses" / unpacked.name)
    return {
        "depends": [re.split(r"[ =<>!~\[]", spec)[0] for spec in index.get("depends", [])],
        "placeholders": {
            path["_path"]: (path["prefix_placeholder"], path.get("file_mode") != "binary")
            for path in paths
            if path.get("prefix_placeholder")
        },
    }


def main(action: str, channel: str, cache: str, first: str, second: str) -> int:
    task = {"solve": solve, "download": download}[action]
    try:
        asyncio.run(task(rattler.Channel(channel), Path(cache), first, second))
    except (Exception, KeyboardInterrupt) as error:  # noqa: BLE001 (rattler has no base class)
        print(error, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    status = main(*sys.argv[2:])
    sys.stdout.flush()
    sys.stderr.flush()
    # rattler's threads outlive their task, and at times crash an interpreter that is shutting down.
    os._exit(status)
