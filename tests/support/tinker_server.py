"""A stand-in for Tinker that speaks the SDK's protocol. It samples from a script, and keeps what
it is sent. It trains nothing."""

import itertools
import json
import re
import threading
from datetime import UTC, datetime, timedelta

import numpy as np
import pyrage
import torch
from safetensors.torch import save
from tinker.proto import tinker_public_pb2 as wire

PROTOBUF = {"Content-Type": "application/x-protobuf"}
LOGPROB = -0.25


class Tinker:
    def __init__(self, model, tokenizer, script):
        """`script` maps a prompt's text to a reply's."""
        self.model, self.tokenizer, self.script = model, tokenizer, script
        self.calls = []
        """Each request's name and body."""
        self.samples = []
        """Each sample's weights, prompt and tokens."""
        self.updates = []
        """Each forward and backward pass's model, loss and data."""
        self.checkpoints = {}
        """For each path, how many optimizer steps its weights have had."""
        self.fail = lambda name, body: None
        self.adapted = "self_attn.q_proj"
        """The layer that an exported adapter changes."""
        self._steps, self._samplers, self._results, self._files = {}, {}, {}, {}
        self._ids, self._lock = itertools.count(), threading.Lock()

    def bodies(self, name):
        return [body for called, body in self.calls if called == name]

    def __call__(self, request):
        name = request.path.removeprefix("/api/v1/")
        if request.path in self._files:
            return 200, self._files[request.path]
        if request.headers.get("X-API-Key") != "tml-test-key":
            return 401, {"detail": "Unable to validate credential"}
        with self._lock:
            self.calls.append((name, request.json))
            if failure := self.fail(name, request.json):
                return failure if isinstance(failure, tuple) else self._promise(failure)
            if name.endswith("/external_weights_urls"):
                host, expires = request.headers["Host"], datetime.now(UTC) + timedelta(hours=1)
                urls = {path[1:]: f"http://{host}{path}" for path in self._files}
                return 200, {"urls": urls, "expires": expires.isoformat()}
            if found := re.fullmatch(r"training_runs/([^/]+)", name):
                run = {"training_run_id": found[1], "base_model": self.model, "is_lora": True}
                return 200, run | {"model_owner": "x", "last_request_time": "2026-01-01T00:00:00Z"}
            if name.startswith("samplers/"):
                return 200, {"sampler_id": name.partition("/")[2], "base_model": self.model}
            if name.startswith("client/"):
                return 200, {}
            handler = getattr(self, name, lambda body: (204, b""))
            return handler(request.json or request.body)

    def _promise(self, result, **fields):
        name = f"request-{next(self._ids)}"
        self._results[name] = result
        return 200, {"request_id": name, **fields}

    def retrieve_future(self, body):
        result = self._results[body["request_id"]]
        return (
            (200, result)
            if isinstance(result, dict)
            else (200, result.SerializeToString(), PROTOBUF)
        )

    def create_session(self, body):
        return 200, {"session_id": f"session-{next(self._ids)}"}

    def session_heartbeat(self, body):
        return 200, {"type": "session_heartbeat"}

    def get_server_capabilities(self, body):
        return 200, {"supported_models": [{"model_name": self.model, "max_context_length": 60_000}]}

    def get_info(self, body):
        return 200, {"model_id": body["model_id"], "model_data": {"model_name": self.model}}

    def weights_info(self, body):
        if body["tinker_path"] not in self.checkpoints:
            return 404, {"detail": "not found"}
        return 200, {"base_model": self.model, "is_lora": True, "lora_rank": 8}

    def create_model(self, body, steps=0):
        name = f"{body['session_id']}:train:{body['model_seq_id']}"
        self._steps[name] = steps
        return self._promise({"model_id": name})

    def load_weights(self, body):
        return self.create_model(body, self.checkpoints[body["path"]])

    def save_weights(self, body, kind="weights"):
        path = f"tinker://{body['model_id']}/{kind}/{body['path']}"
        self.checkpoints[path] = self._steps[body["model_id"]]
        return self._promise({"path": path})

    def save_weights_for_sampler(self, body):
        if body.get("path"):
            return self.save_weights(body, "sampler_weights")
        return self._promise({"sampling_session_id": self._sampler(self._steps[body["model_id"]])})

    def save_weights_external(self, body):
        prefix = f"base_model.model.model.layers.0.{self.adapted}"
        tensors = {f"{prefix}.lora_A.weight": torch.ones(8, 32)}
        tensors[f"{prefix}.lora_B.weight"] = torch.full(
            (64, 8), float(self._steps[body["model_id"]])
        )
        config = json.dumps({"r": 8, "lora_alpha": 32}).encode()
        keys = [pyrage.x25519.Recipient.from_str(key) for key in body["age_encryption_recipients"]]
        for name, data in {
            "adapter_model.safetensors": save(tensors),
            "adapter_config.json": config,
        }.items():
            self._files[f"/{name}.age"] = pyrage.encrypt(data, keys)
        return self._promise(
            {"path": f"tinker://{body['model_id']}/external_weights/{body['path']}"}
        )

    def create_sampling_session(self, body):
        steps = self.checkpoints[body["model_path"]] if body.get("model_path") else 0
        return 200, {"sampling_session_id": self._sampler(steps)}

    def _sampler(self, steps):
        name = f"session:sample:{next(self._ids)}"
        self._samplers[name] = steps
        return name

    def asample(self, body):
        prompt = [token for chunk in body["prompt"]["chunks"] for token in chunk["tokens"]]
        text = self.script(self.tokenizer.decode(prompt))
        # Split unlike the tokenizer's own way, as a model may, so that text encoded anew differs.
        pieces = re.split(r"(?<=per)(?=son)", text)
        whole = [token for piece in pieces for token in self.tokenizer.encode(piece)]
        tokens = whole[: body["sampling_params"]["max_tokens"]]
        self.samples.append((self._samplers[body["sampling_session_id"]], prompt, tokens))
        sequence = wire.SampledSequence(
            stop_reason=wire.STOP_REASON_STOP if tokens == whole else wire.STOP_REASON_LENGTH,
            tokens=np.array(tokens, np.int32).tobytes(),
            logprobs=np.full(len(tokens), LOGPROB, np.float32).tobytes(),
        )
        name = f"sequence-{next(self._ids)}"
        return self._promise(wire.SampleResponse(sequences=[sequence]), sample_sequence_ids=[name])

    def forward_backward(self, body):
        request = wire.ForwardBackwardRequest.FromString(body)
        data = [
            {name: _numbers(tensor) for name, tensor in datum.loss_fn_inputs.items()}
            | {
                "input": np.frombuffer(
                    b"".join(c.encoded_text.tokens for c in datum.model_input), np.int32
                ).tolist()
            }
            for datum in request.data
        ]
        self.updates.append((self._steps[request.model_id], request.loss_fn, data))
        lengths = [len(datum["input"]) for datum in data]
        logprobs = wire.BatchedTensor(
            data=np.full(sum(lengths), LOGPROB, np.float32).tobytes(),
            offsets=(4 * np.cumsum([0, *lengths], dtype=np.int64)).tobytes(),
            dtype=wire.DTYPE_FLOAT32,
        )
        record = wire.ArrayRecord(fields={"logprobs": logprobs}, num_datums=len(data))
        return self._promise(wire.ForwardBackwardOutput(loss_fn_outputs=[record]))

    def optim_step(self, body):
        self._steps[body["model_id"]] += 1
        return self._promise({})


def _numbers(tensor):
    kinds = {wire.DTYPE_FLOAT32: np.float32, wire.DTYPE_INT64: np.int64, wire.DTYPE_INT32: np.int32}
    return np.frombuffer(tensor.dense, kinds[tensor.dtype]).tolist()
