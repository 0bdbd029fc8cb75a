"""A stand-in for Runpod's REST v2. A pod runs its real arguments, and so a real sshd."""

import itertools
import json
import shlex
import subprocess
import threading
import time
from pathlib import Path
from urllib.parse import parse_qsl, unquote

import jsonschema

from support.machines import Box

KEY = "rpa_test_key"
SPEC = Path(__file__).parents[3] / "shared/runpod-openapi.json"
PRICES = {
    "NVIDIA RTX A5000": 0.27,
    "NVIDIA A40": 0.4,
    "NVIDIA GeForce RTX 4090": 0.69,
    "NVIDIA RTX A6000": 0.49,
}


def error(status, detail, **headers):
    return status, {"title": "Error", "status": status, "detail": detail}, headers


class Runpod:
    def __init__(self, folder):
        self.folder, self.pods, self.boxes = Path(folder), {}, {}
        self.prices, self.sold_out = dict(PRICES), set()
        self.creates = []
        """The time and the body of each request for a pod."""
        self.on_create = []
        """What the next requests meet: an answer, "stuck", or a function of the usual answer."""
        self.violations = []
        self._spec = json.loads(SPEC.read_text()) if SPEC.exists() else None
        self._ids, self._lock = itertools.count(1), threading.RLock()
        for name in ("my-notebook", "aitai-by-hand-0123abcd-1"):
            self._add({"name": name, "gpu": {"id": "NVIDIA A40", "count": 1}}, "RUNNING")
        self.theirs = set(self.pods)

    @property
    def ours(self):
        return [pod for name, pod in list(self.pods.items()) if name not in self.theirs]

    def __call__(self, request):
        pod = request.path.removeprefix("/v2/pods/")
        route = (
            "/v2/pods" if request.path == "/v2/pods" else request.path.rpartition("/")[0] + "/{id}"
        )
        answer = self._answer(request, route, pod)
        if self._spec:
            self._check(request, route, *answer[:2])
        return answer

    def _answer(self, request, route, pod):
        if request.headers["Authorization"] not in (f"Bearer {KEY}", f"Bearer key-of-{pod}"):
            return error(401, "bad key")
        if route == "/v2/catalog/gpus/{id}":
            return self._gpu(unquote(request.path.rpartition("/")[2]))
        if route == "/v2/pods":
            return (
                self._create(request.json)
                if request.json
                else (200, {"pods": list(self.pods.values())})
            )
        if pod not in self.pods:
            return error(404, "no such pod")
        if request.method == "DELETE":
            self.terminate(pod)
            return 204, b""
        return 200, self.pods[pod]

    def _gpu(self, name):
        if name not in self.prices:
            return error(404, "no such GPU")
        both = {"secure": self.prices[name], "community": self.prices[name]}
        about = {"id": name, "name": name, "pool": None, "manufacturer": "NVIDIA", "memory": 24}
        about |= {"secure": True, "community": True, "maxCount": {"secure": 8, "community": 8}}
        return 200, about | {
            "price": both,
            "availability": "NONE" if name in self.sold_out else "LOW",
        }

    def _create(self, body):
        with self._lock:
            self.creates.append((time.monotonic(), body))
            fate = self.on_create.pop(0) if self.on_create else None
            if isinstance(fate, tuple):
                return fate
            pod = self._add(body, "PROVISIONING")
            answer = 201, dict(pod)
            if fate != "stuck":
                self._boot(pod)
        return fate(answer) if callable(fate) else answer

    def _add(self, body, status):
        name, gpu = f"pod{next(self._ids)}", {key: body["gpu"][key] for key in ("id", "count")}
        pod = dict.fromkeys(
            ["registry", "dataCenterId", "cudaVersion", "template", "runtime", "startedAt"]
        )
        pod |= {
            "image": "x",
            "args": "",
            "disk": 10,
            "ports": [],
            "env": {},
            "cloud": "SECURE",
        } | body
        pod |= {
            "id": name,
            "status": status,
            "actions": [],
            "mounts": {},
            "gpu": gpu,
            "locked": False,
        }
        pod |= {"cost": self.prices[gpu["id"]] * gpu["count"], "createdAt": "2026-01-01T00:00:00Z"}
        self.pods[name] = pod | {
            "ssh": {"proxy": None, "direct": None},
            "globalNetworking": {"enabled": False},
        }
        return self.pods[name]

    def _boot(self, pod):
        box = self.boxes[pod["id"]] = Box(self.folder / pod["id"])
        given = {"RUNPOD_POD_ID": pod["id"], "RUNPOD_API_KEY": f"key-of-{pod['id']}"}
        with (box.home / "boot.log").open("wb") as log:
            box.boot = subprocess.Popen(
                shlex.split(pod["args"]),
                env=pod["env"] | given | box.env,
                cwd=box.home,
                stdout=log,
                stderr=log,
            )
        direct = {"host": "127.0.0.1", "port": box.port, "username": "root", "command": "ssh"}
        pod.update(status="RUNNING", ssh={"proxy": None, "direct": direct})

    def terminate(self, pod):
        with self._lock:
            if box := self.boxes.get(pod):
                box.switch_off()
                box.boot.wait()
            self.pods.pop(pod, None)

    def _check(self, request, route, status, answer):
        def resolved(part):
            while "$ref" in part:
                kind, name = part["$ref"].split("/")[-2:]
                part = self._spec["components"][kind][name]
            return part

        def check(value, part):
            [content] = resolved(part)["content"].values()
            schema = content["schema"] | {"components": self._spec["components"]}
            faults = jsonschema.Draft202012Validator(schema).iter_errors(value)
            self.violations += [
                f"{request.method} {route}: {fault.message[:200]}" for fault in faults
            ]

        operation = self._spec["paths"][route][request.method.lower()]
        known = {resolved(each)["name"] for each in operation.get("parameters", ())}
        self.violations += sorted(dict(parse_qsl(request.query)).keys() - known)
        if request.json:
            check(request.json, operation["requestBody"])
        if status != 204:
            check(
                answer, operation["responses"].get(str(status), operation["responses"]["default"])
            )
