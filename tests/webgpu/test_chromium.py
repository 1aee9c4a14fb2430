"""Chromium's compiler takes every shader, since it accepts other WGSL than wgpu-native does. It also runs one step."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from harness import COMMAND, skip

try:
    from playwright.sync_api import sync_playwright
except ImportError:
    skip("Python has no playwright")
if not (CHROMIUM := shutil.which("chromium")):
    skip("chromium is not on the PATH")

COMPILE = """async text => {
  const device = await (await navigator.gpu.requestAdapter()).requestDevice({requiredFeatures: ["subgroups"]});
  const problems = [];
  for (const code of JSON.parse(text).sources)
    for (const each of (await device.createShaderModule({code}).getCompilationInfo()).messages)
      if (each.type == "error") problems.push(each.message + ": " + code.split("\\n")[each.lineNum - 1]);
  return [...new Set(problems)];
}"""

RUN = """async text => {
  const step = JSON.parse(text).step;
  const device = await (await navigator.gpu.requestAdapter()).requestDevice();
  device.pushErrorScope("validation");
  const make = (size, usage, words = []) => {
    const buffer = device.createBuffer({size: (size + 31) & ~15, usage: usage | GPUBufferUsage.COPY_DST});
    device.queue.writeBuffer(buffer, 0, new Uint32Array(words));
    return buffer;
  };
  const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC;
  const buffers = step.sizes.map((size, i) => make(size, usage, step.buffers[i]));
  const encoder = device.createCommandEncoder();
  const pass = encoder.beginComputePass();
  for (const each of step.dispatches) {
    const bound = [[make(4 * each.arguments.length, GPUBufferUsage.UNIFORM, each.arguments), "uniform"],
                   ...each.bindings.map(([i, isWritten]) => [buffers[i], isWritten ? "storage" : "read-only-storage"])];
    const layout = device.createBindGroupLayout(
        {entries: bound.map(([, type], binding) => ({binding, visibility: GPUShaderStage.COMPUTE, buffer: {type}}))});
    pass.setPipeline(device.createComputePipeline({layout: device.createPipelineLayout({bindGroupLayouts: [layout]}),
                                                   compute: {module: device.createShaderModule({code: each.source})}}));
    const entries = bound.map(([buffer], binding) => ({binding, resource: {buffer}}));
    pass.setBindGroup(0, device.createBindGroup({layout, entries}));
    pass.dispatchWorkgroups(...each.grid);
  }
  pass.end();
  const bytes = 4 * step.expected.length;
  const result = make(bytes, GPUBufferUsage.MAP_READ);
  encoder.copyBufferToBuffer(buffers[step.result], 0, result, 0, bytes);
  device.queue.submit([encoder.finish()]);
  const failure = await device.popErrorScope();
  if (failure) throw failure.message;
  await result.mapAsync(GPUMapMode.READ);
  return [...new Float32Array(result.getMappedRange(0, bytes))];
}"""


class InChromium(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        (folder / "page.html").touch()
        playwright = cls.enterClassContext(sync_playwright())
        flags = ["--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader"]
        cls.page = playwright.chromium.launch(executable_path=CHROMIUM, args=flags).new_page()
        cls.page.goto((folder / "page.html").as_uri())

    def test_every_shader_compiles(self):
        self.assertGreater(len(json.loads(LISTED.stdout)["sources"]), 100)
        self.assertEqual(self.page.evaluate(COMPILE, LISTED.stdout), [])

    def test_a_step_gives_the_logits_of_the_cpu_within_default_limits(self):
        expected = json.loads(LISTED.stdout)["step"]["expected"]
        found = self.page.evaluate(RUN, LISTED.stdout)
        error = sum((a - b) ** 2 for a, b in zip(found, expected, strict=True))
        self.assertLess(error, 2e-5 * sum(x * x for x in expected))


conformance = os.environ.get("TGRAPH_CONFORMANCE_DIR")
MODELS = (
    [each for each in Path(conformance, "models").glob("*.gguf") if ".expected" not in each.name] if conformance else []
)
LISTED = subprocess.run([Path(COMMAND).with_name("list_shaders"), *MODELS], capture_output=True, text=True, check=False)
if "finds no adapter" in LISTED.stderr:
    skip(LISTED.stderr)
if LISTED.returncode != 0:
    sys.exit(f"list_shaders ended with {LISTED.returncode}: {LISTED.stderr}")
unittest.main(argv=sys.argv[:1])
