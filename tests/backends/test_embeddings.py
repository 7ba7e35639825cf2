from pathlib import Path

import numpy as np
import pytest

import harness
from harness.backends.encoder import EncoderBackend, EncoderOptions
from harness.testing import ScriptedModel, answer
from tests.support.helpers import read_lines
from tests.support.scripted import with_context

E5 = "intfloat/e5-small-v2"


@pytest.mark.pretrained
def test_e5_gives_unit_means_whatever_shares_the_batch():
    import torch
    from transformers import AutoModel, AutoTokenizer

    texts = ["query: I cannot sleep", "passage: " + "rest and quiet " * 9, "passage: " + "word " * 900]
    vectors, trace = with_context(
        EncoderBackend(E5, EncoderOptions()), lambda ctx: harness.gather(map(ctx.model("responder").embed, texts))
    )
    tokenizer, model = AutoTokenizer.from_pretrained(E5), AutoModel.from_pretrained(E5)
    for text, vector in zip(texts, vectors, strict=True):
        with torch.no_grad():
            mean = model(**tokenizer(text, truncation=True, max_length=512, return_tensors="pt"))[0][0].mean(0)
        np.testing.assert_allclose(vector, mean / mean.norm(), atol=1e-5)
    assert trace.flags == {"truncated_prompt"}


@pytest.mark.pretrained
def test_rag_retrieves_by_meaning_and_records_its_retriever():
    result = harness.run(
        method="rag", task="sample", model=ScriptedModel("Yes."), roles={"retriever": E5}, judge="none"
    )
    assert len({line["strategy"] for line in read_lines(result.folder / "samples.jsonl")}) > 2
    assert E5 in (result.folder / "config.json").read_text()
    asked = "Do you know any helpful facts or websites?"
    assert answer("rag", asked, model=ScriptedModel("Yes."), roles={"retriever": E5}).strategy == "Information"


def test_a_missing_retriever_is_an_error(cli, server):
    outcome = cli(
        f"run --method rag --task sample --judge none --model {server.model} --role retriever=./no/such/folder"
    )
    assert (outcome.status, "Unknown model" in outcome.err, server.bodies) == (2, True, [])


def test_a_servers_embeddings_are_scaled_to_unit_length(server):
    def embedding(body):
        text = str(body["input"])
        vector = [3.0, 4.0] if "query" in text or "Others" in text else [30.0, 0.0]
        return 200, {"data": [{"index": 0, "embedding": vector}], "usage": {"prompt_tokens": 2, "total_tokens": 2}}

    server.answer = embedding
    assert answer("rag", "Hello.", model=ScriptedModel("Hi."), roles={"retriever": server.model}).strategy == "Others"


@pytest.mark.parametrize(
    "role", ["retriever", pytest.param("judge", marks=pytest.mark.pretrained)], ids=["encoder", "local"]
)
def test_a_missing_device_is_refused_before_a_run_starts(tiny, role):
    judge = "local" if role == "judge" else "none"
    with pytest.raises(harness.ConfigError, match="no device 'gpu9'"):
        harness.run(
            method="rag",
            task="sample",
            model=ScriptedModel("Yes."),
            roles={"retriever": tiny},
            judge=judge,
            set={f"models.{role}.device": "gpu9"},
        )
    assert not Path("runs").exists()
