"""Real servers on loopback, and a stand-in for vLLM's that runs a tiny model."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import contextmanager, suppress
from tempfile import TemporaryFile

import torch
from peft import PeftModel
from transformers import AutoTokenizer

from harness.backends.vllm_adapters import Output
from tests.support.stub_server import StubServer, failure
from tests.support.tiny import plain_model

# On a CPU, vLLM crashes on a seeded request under chunked prefill.
VLLM_ARGUMENTS = {
    "dtype": "float32",
    "enforce_eager": True,
    "enable_chunked_prefill": False,
    "gpu_memory_utilization": 0.2,
}
VLLM_FLAGS = "--dtype float32 --enforce-eager --no-enable-chunked-prefill --gpu-memory-utilization 0.2 --enable-lora"


@contextmanager
def serving(*command, **variables):
    """Start `python -m COMMAND` on a free port, and give its URL once it is healthy."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", *map(str, command), "--host", "127.0.0.1", "--port", str(port)]
    with TemporaryFile("w+") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | variables, start_new_session=True)
        try:
            deadline = time.monotonic() + 300
            while not _is_healthy(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"The server did not start:\n{log.read()[-3000:]}")
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _is_healthy(port):
    with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5):
        return True
    return False


def transformers_serve(folder):
    return serving("transformers.cli.transformers", "serve", folder, "--device", "cpu", "--dtype", "float32")


def vllm_serve(folder):
    arguments = "vllm.entrypoints.openai.api_server", "--model", folder, *VLLM_FLAGS.split()
    return serving(*arguments, VLLM_ALLOW_RUNTIME_LORA_UPDATING="True")


class VllmStandIn(StubServer):
    """Like vLLM, it falls back on the checkpoint's defaults for any setting that a request leaves out."""

    def __init__(self, folder):
        super().__init__()
        self.model = f"vllm:{folder}@{self.url}"
        self.cards = [{"id": str(folder), "root": str(folder), "max_model_len": 2048}]
        self.listing = 200, {"data": self.cards}
        self.answer = self._answer
        self._folder = folder
        self._models = {str(folder): plain_model(folder)}
        self._tokenizer = AutoTokenizer.from_pretrained(folder)
        self._lock = threading.Lock()

    async def submit(self, prompt, settings, adapter):
        """As an engine in process, which gives log-probabilities at the temperature that it sampled at."""
        name = adapter.name if adapter else str(self._folder)
        if name not in self._models:
            self._answer({"lora_name": name, "lora_path": adapter.folder})
        body = settings | {"model": name, "prompt": prompt}
        (choice,) = self._complete(body, settings["temperature"] or 1)[1]["choices"]
        return Output(choice["token_ids"], choice["finish_reason"], choice["logprobs"]["token_logprobs"])

    def unload(self, adapter):
        self._answer({"lora_name": adapter.name})

    def shut_down(self):
        self._models.clear()

    def _answer(self, body):
        with self._lock:
            if "lora_name" not in body:
                return self._complete(body)
            if "lora_path" not in body:
                del self._models[body["lora_name"]]
                self.cards.remove({"id": body["lora_name"]})
                return 200, "Success"
            if body["lora_name"] in self._models:
                return failure(400, "The lora adapter has already been loaded.")
            self._models[body["lora_name"]] = PeftModel.from_pretrained(plain_model(self._folder), body["lora_path"])
            self.cards.append({"id": body["lora_name"]})
            return 200, "Success"

    def _complete(self, body, reported_at=1):
        prompt = torch.tensor([body["prompt"]])
        names = ("temperature", "top_p", "top_k") if body["temperature"] else ()
        settings = {name: body[name] for name in (*names, "repetition_penalty") if name in body}
        torch.manual_seed(body["seed"] or 0)
        output = self._models[body["model"]].generate(
            input_ids=prompt,
            attention_mask=torch.ones_like(prompt),
            max_new_tokens=body["max_tokens"],
            do_sample=bool(names),
            pad_token_id=0,
            **settings,
        )
        tokens = output[0, prompt.shape[1] :].tolist()
        finish = "stop" if tokens[-1] == self._tokenizer.eos_token_id else "length"
        choice = {"token_ids": tokens, "finish_reason": finish}
        if "logprobs" in body:
            logits = self._models[body["model"]](output).logits[0, prompt.shape[1] - 1 : -1]
            log_probs = (logits / reported_at).log_softmax(-1)
            choice["logprobs"] = {"token_logprobs": log_probs[range(len(tokens)), tokens].tolist()}
        return 200, {"choices": [choice]}
