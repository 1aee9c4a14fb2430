"""Starts servers of the tiny model on loopback."""

import json
import re
import subprocess
import time
from http.client import HTTPConnection

from harness import COMMAND, CPU, CommandTest

CHAT = "/v1/chat/completions"
TEMPLATE = """{# <tool_call> #}{{ tools | tojson if tools }}
{%- for turn in messages %}<|im_start|>{{ turn.role }}:{{ turn.name }}:{{ turn.reasoning_content }}:{{ turn.content }}
{%- for call in turn.tool_calls or [] %}({{ call.function.name }} {{ call.function.arguments | tojson }})
{%- endfor %}<|im_end|>
{%- endfor %}{{ '</think>' if never }}"""


def say(text, role="user"):
    return {"role": role, "content": text}


def exactly(text):
    """A grammar that puts these words into the model's mouth."""
    return "root ::= " + json.dumps(text, ensure_ascii=False)


class Server:
    def __init__(self, model, log, *flags):
        self.log = log
        with log.open("w") as output:
            self.process = subprocess.Popen(
                [COMMAND, "serve", model, "--port", "0", *CPU, *map(str, flags)], stderr=output
            )
        self.port = int(self.until(lambda: re.search(r"at http://[\d.]+:(\d+)", log.read_text()))[1])
        self.url = f"http://127.0.0.1:{self.port}"

    def until(self, holds):
        deadline = time.monotonic() + 30
        while not (found := holds()):
            assert self.process.poll() is None and time.monotonic() < deadline, self.log.read_text()
            time.sleep(0.01)
        return found

    def stop(self):
        self.process.terminate()
        return self.process.wait(30)

    def start(self, path, body=None, method=None, **headers):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        connection.request(method or ("GET" if body is None else "POST"), path, data, headers)
        return connection

    def call(self, *request, **headers):
        """The reply, with its `text`."""
        connection = self.start(*request, **headers)
        reply = connection.getresponse()
        reply.text = reply.read().decode()
        connection.close()
        return reply

    def json(self, *request):
        reply = self.call(*request)
        assert reply.status == 200, reply.text
        return json.loads(reply.text)

    def metrics(self):
        return {
            name: int(value) for name, value in re.findall(r"(?m)^llamacpp:(\w+) (\d+)$", self.call("/metrics").text)
        }


class ServerTest(CommandTest):
    def serve(self, *flags, template=TEMPLATE, model=None):
        file = self.folder / "template.jinja"
        file.write_text(template)
        server = Server(
            model or self.model, self.folder / f"{time.monotonic_ns()}.log", "--chat-template-file", file, *flags
        )
        self.addCleanup(server.stop)
        return server

    def assert_refused(self, reply, status, *causes):
        self.assertEqual(reply.status, status, reply.text)
        for cause in causes:
            self.assertIn(cause, json.loads(reply.text)["error"]["message"])
