"""The acceptance check that comes with the conformance data, on the real model."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

from harness import COMMAND, skip

MODEL, DATA = os.environ.get("TGRAPH_TEST_MODEL"), os.environ.get("TGRAPH_CONFORMANCE_DIR")
if not MODEL or not DATA or not importlib.util.find_spec("openai"):
    skip("it needs TGRAPH_TEST_MODEL, TGRAPH_CONFORMANCE_DIR and the package openai")
server = [COMMAND, "serve", "{model}", "--port", "{port}", "--context", "1024"]
sys.exit(
    subprocess.run(
        [sys.executable, Path(DATA, "../tools/check_server.py"), MODEL, "--", *server], check=False
    ).returncode
)
