"""Solves for and installs conda packages with rattler. `conda.rs` runs it.

A package is one line: its name, version, build, subdir, format and SHA-256, with spaces between.
"""

import asyncio
import os
import shutil
import sys
from pathlib import Path

sys.path.insert(0, sys.argv[1])

import rattler

# The oldest glibc that today's toolkits run on.
GLIBC = "2.28"


async def solve(channel: rattler.Channel, cache: Path, subdir: str, major: str) -> None:
    """Print the packages that meet the specs on standard input, on any machine of a platform."""
    machine = {"__cuda": f"{major}.99"}
    machine |= {"__win": "10"} if subdir.startswith("win") else {"__unix": "0", "__linux": "4.18"}
    machine |= {"__glibc": GLIBC} if subdir.startswith("linux") else {}
    any_build = rattler.BuildString("0")
    records = await rattler.solve(
        [channel],
        sys.stdin.read().splitlines(),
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


async def install(channel: rattler.Channel, cache: Path, prefix: str, final_prefix: str) -> None:
    """Put the packages on standard input in `prefix`, which will be renamed to `final_prefix`."""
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
        alternative_target_prefix=final_prefix,
        client=rattler.Client.default_client(),
        execute_link_scripts=False,
        show_progress=False,
    )
    # conda leaves licences where it unpacked the package, and that folder is about to go.
    for record in records:
        name = f"{record.name.normalized}-{record.version}-{record.build}"
        if (licences := cache / name / "info" / "licenses").is_dir():
            shutil.copytree(licences, Path(prefix, "share", "licenses", name))


def main(action: str, channel: str, cache: str, first: str, second: str) -> int:
    task = {"solve": solve, "install": install}[action]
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
