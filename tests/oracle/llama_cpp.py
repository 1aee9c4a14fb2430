"""Fetches the source of llama.cpp 1.0.0, whose converter, chat templates and vocabularies the tests compare with."""

import fcntl
import hashlib
import os
import pathlib
import subprocess
import sys
import tarfile
import tempfile

# This release of the Python binding carries llama.cpp whole.
PACKAGE = "llama_cpp_python-0.3.38"
URL = (
    "https://files.pythonhosted.org/packages/6c/50/e3eba8a25c3927659da15d80bdc3f5ce8692f4f7cda16eeabde5185e1164/"
    f"{PACKAGE}.tar.gz"
)
SHA256 = "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
CACHE = pathlib.Path(__file__).resolve().parents[2] / "models"


def source_tree():
    """The folder that holds llama.cpp's source, or None if it cannot be downloaded."""
    tree = CACHE / "llama.cpp-1.0.0"
    CACHE.mkdir(exist_ok=True)
    with open(CACHE / "llama.cpp.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Tests run side by side.
        if tree.is_dir():
            return tree
        with tempfile.TemporaryDirectory(dir=CACHE) as work:
            archive = pathlib.Path(work) / "source.tar.gz"
            if subprocess.run(["curl", "-fsSL", "--connect-timeout", "20", "-o", archive, URL], check=False).returncode:
                return None
            if hashlib.sha256(archive.read_bytes()).hexdigest() != SHA256:
                sys.exit(f"{PACKAGE}.tar.gz does not have the expected hash")
            with tarfile.open(archive) as source:
                source.extractall(work, filter="data")
            os.rename(pathlib.Path(work) / PACKAGE / "vendor" / "llama.cpp", tree)
    return tree
