"""Packs folders into a conda channel and a wheel index, and serves both on loopback.

`packages/conda/SUBDIR/NAME-VERSION` and `packages/wheels/NAME-VERSION` are the folders. A file
`REQUIRES` in one lists its dependencies. The port is printed, and each request is logged.
"""

import hashlib
import http.server
import io
import json
import os
import sys
import tarfile
import zipfile
from pathlib import Path


def contents(folder):
    requires = folder / "REQUIRES"
    files = [file for file in sorted(folder.rglob("*")) if file.is_file() and file != requires]
    lines = requires.read_text().splitlines() if requires.exists() else []
    return {str(file.relative_to(folder)): file for file in files}, lines


def digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def pack_conda(folder, out):
    (name, version), (files, depends) = folder.name.rsplit("-", 1), contents(folder)
    index = {"name": name, "version": version, "build": "0", "build_number": 0}
    index |= {"subdir": out.name, "depends": depends}
    paths = [
        {"_path": path, "path_type": "hardlink", "size_in_bytes": file.stat().st_size}
        for path, file in files.items()
    ]
    archive = out / f"{folder.name}-0.tar.bz2"
    with tarfile.open(archive, "w:bz2") as tar:
        for path, value in [("index", index), ("paths", {"paths": paths, "paths_version": 1})]:
            data = json.dumps(value).encode()
            entry = tarfile.TarInfo(f"info/{path}.json")
            entry.size = len(data)
            tar.addfile(entry, io.BytesIO(data))
        for path, file in files.items():
            tar.add(file, path)
    return archive.name, index | {"sha256": digest(archive), "size": archive.stat().st_size}


def pack_wheel(folder, index):
    (name, version), (files, requires) = folder.name.rsplit("-", 1), contents(folder)
    out, record = index / name.replace("_", "-"), f"{folder.name}.dist-info"
    out.mkdir(parents=True, exist_ok=True)
    archive = out / f"{folder.name}-py3-none-any.whl"
    metadata = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *requires]
    with zipfile.ZipFile(archive, "w") as wheel:
        for path, file in files.items():
            wheel.write(file, path)
        wheel.writestr(f"{record}/METADATA", "\n".join(metadata) + "\n")
        wheel.writestr(f"{record}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{record}/RECORD", "".join(f"{path},,\n" for path in files))
    link = f'<a href="{archive.name}#sha256={digest(archive)}">{archive.name}</a>'
    with open(out / "index.html", "a") as page:
        page.write(link)


class Handler(http.server.SimpleHTTPRequestHandler):
    def translate_path(self, path):
        # As a proxy, it is asked for whole addresses.
        return super().translate_path(path.removeprefix("http://mirror.invalid"))

    def log_message(self, *_):
        with open("../requests", "a") as log:
            print(self.path, file=log)


os.chdir(sys.argv[1])
for subdir in Path("packages/conda").iterdir():
    out = Path("served/conda") / subdir.name
    out.mkdir(parents=True)
    packages = dict(pack_conda(folder, out) for folder in subdir.iterdir())
    (out / "repodata.json").write_text(json.dumps({"packages": packages}))
for folder in Path("packages/wheels").iterdir():
    pack_wheel(folder, Path("served/simple"))

os.chdir("served")
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
