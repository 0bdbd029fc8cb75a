"""A stand-in for Runpod's REST v2. A pod runs its real arguments, and so a real sshd."""

import itertools
import json
import os
import re
import shlex
import subprocess
import threading
import time
from contextlib import nullcontext
from pathlib import Path
from urllib.parse import parse_qsl, unquote

import jsonschema

from support.machines import Box

KEY = "rpa_test_key"
_BESIDE_THE_CLONE = Path(__file__).parents[3] / "shared/runpod-openapi.json"
SPEC = Path(os.environ.get("AITAI_TEST_RUNPOD_SPEC", _BESIDE_THE_CLONE))
"""Runpod's published OpenAPI spec. If it is there, every request and reply is checked."""
# One GPU on the secure cloud, in November 2026.
PRICES = {
    "NVIDIA RTX A5000": 0.27,
    "NVIDIA A40": 0.59,
    "NVIDIA GeForce RTX 4090": 0.89,
    "NVIDIA RTX A6000": 0.69,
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
        """What the next requests meet: an answer, a function of it, "stuck" or "exited"."""
        self.on_gpu = {}
        """As `on_create`, for every request for a GPU."""
        self.may_delete = {"account", "pod"}
        """Whose key deletes a pod. Reports differ on a pod's own."""
        self.violations, self.checked = [], set()
        self._spec = json.loads(SPEC.read_text()) if SPEC.exists() else None
        self._ids, self._lock = itertools.count(1), threading.RLock()
        for name in ("my-notebook", "aitai-by-hand-0123abcd-1"):
            self._add({"name": name, "gpu": {"id": "NVIDIA A40", "count": 1}}, "RUNNING")
        self.theirs = set(self.pods)

    @property
    def ours(self):
        return [pod for name, pod in list(self.pods.items()) if name not in self.theirs]

    @property
    def asked_for(self):
        return [body["gpu"]["id"].split()[-1] for _, body in self.creates]

    def __call__(self, request):
        pod = request.path.removeprefix("/v2/pods/").removesuffix("/action")
        route = re.sub(r"(/v2/pods|/v2/catalog/gpus)/[^/]+", r"\1/{id}", request.path)
        # A request for a pod may be told to take its time, so it takes the lock itself.
        with nullcontext() if (request.method, route) == ("POST", "/v2/pods") else self._lock:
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
        if route.endswith("/action"):
            assert request.json == {"action": "stop"}
            self.pods[pod].update(status="EXITED", cost=0)
            self.boxes[pod].switch_off()
        if request.method == "DELETE":
            whose = "account" if request.headers["Authorization"].endswith(KEY) else "pod"
            if whose not in self.may_delete:
                return error(403, "this key may not delete pods")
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
            fate = self.on_create.pop(0) if self.on_create else self.on_gpu.get(body["gpu"]["id"])
            if isinstance(fate, tuple):
                return fate
            pod = self._add(body, "PROVISIONING")
            answer = 201, dict(pod)
            if fate == "exited":
                pod["status"] = "EXITED"
            elif fate != "stuck":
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
        self.checked.add(f"{request.method} {route}")
        known = {resolved(each)["name"] for each in operation.get("parameters", ())}
        self.violations += sorted(dict(parse_qsl(request.query)).keys() - known)
        if request.json:
            check(request.json, operation["requestBody"])
        if status != 204:
            check(
                answer, operation["responses"].get(str(status), operation["responses"]["default"])
            )
