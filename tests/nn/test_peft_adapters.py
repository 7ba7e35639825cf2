"""Someone else's adapter runs as its merged copy would, on transformers and on vLLM."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest
import torch
from huggingface_hub.errors import EntryNotFoundError
from peft import IA3Config, LoraConfig, PromptTuningConfig, get_peft_model
from safetensors.torch import load_file, save_file

import harness
from harness import ConfigError
from harness.backends.vllm_adapters import Adapter
from harness.nn import Span
from tests.support.helpers import read_lines
from tests.support.servers import VllmStandIn
from tests.support.tiny import TEMPLATE, make_tokenizer, plain_model, save_tiny, tiny_backend
from tests.support.trained import arguments

RUN = "run --method direct --task sample --judge none --limit 1 --profile standard --set decoding.max_tokens=6"
RUN += " --set method.ask_strategy=false"
WEIGHTS = "adapter_model.safetensors"
PROBE = Span([1, 5, 6, 7], [8, 9])


def lora(**settings):
    return LoraConfig(**{"target_modules": "all-linear", "init_lora_weights": False, **settings})


def save_adapter(base, config=None, seed=0):
    torch.manual_seed(seed)
    tuned = get_peft_model(plain_model(base), config or lora())
    tuned.save_pretrained("adapter")
    return tuned


def replies(cli, out, *flags):
    outcome = cli(RUN, "--out", out, *flags)
    assert outcome.status == 0, outcome.err
    return [line["response"] for line in read_lines(f"{out}/samples.jsonl")]


def edit_config(**changes):
    path = Path("adapter/adapter_config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def assert_same_logits(name, tuned):
    expected = tuned(input_ids=torch.tensor([PROBE.inputs])).logits[0, -2:].detach()
    torch.testing.assert_close(tiny_backend(name).network().logits([PROBE]), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("own_tokenizer", [False, True])
def test_an_adapter_gives_the_replies_of_its_merged_copy(cli, tiny, own_tokenizer):
    save_adapter(tiny).merge_and_unload().save_pretrained(shutil.copytree(tiny, "merged"))
    for folder in ("adapter", "merged") * own_tokenizer:
        make_tokenizer(TEMPLATE.replace("<assistant>", "<assistant>Well,")).save_pretrained(folder)
    precision = "--set", "models.responder.dtype=bfloat16"
    expected = replies(cli, "merged-run", "--model", "merged", *precision)
    assert expected != replies(cli, "base-run", "--model", tiny, *precision)
    assert expected == replies(cli, "as-model", "--model", "adapter", *precision)
    assert expected == replies(cli, "as-checkpoint", "--checkpoint", "adapter", *precision)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "config",
    [
        lora(use_dora=True),
        lora(target_modules=["q_proj", "lm_head"]),
        lora(target_modules=["v_proj"], modules_to_save=["lm_head"]),
        IA3Config(init_ia3_weights=False),
    ],
)
def test_other_kinds_of_adapter_give_pefts_logits(tmp_path, config):
    tuned = get_peft_model(plain_model(save_tiny(tmp_path / "tied", tie_word_embeddings=True)), config)
    for weight in tuned.parameters():
        weight.data.add_(0.1 * weight.requires_grad * torch.randn_like(weight))
    tuned.save_pretrained("adapter")
    assert_same_logits("adapter", tuned)


def test_an_adapter_may_add_tokens(tiny):
    model = plain_model(tiny)
    model.resize_token_embeddings(608, mean_resizing=False)
    tuned = get_peft_model(model, lora())
    tuned.save_pretrained("adapter", save_embedding_layers=True)
    assert_same_logits("adapter", tuned)


def test_an_adapter_on_the_hub_runs_and_no_pickle_is_fetched(cli, tiny, monkeypatch):
    tuned, commit = save_adapter(tiny), Path("0" * 40)
    Path("adapter").rename(commit)

    def download(name, file, revision):
        if not (commit / file).exists():
            raise EntryNotFoundError(file)
        return str(commit / file)

    def snapshot(name, revision, allow_patterns):
        assert revision == commit.name
        assert not any(Path(file).match(each) for each in allow_patterns for file in ("adapter_model.bin", "own.py"))
        return str(commit)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot)
    assert_same_logits("someone/tuned", tuned)
    assert replies(cli, "hub", "--checkpoint", "someone/tuned") == replies(cli, "disk", "--model", commit)


def test_the_cache_follows_the_contents_of_the_adapter_and_of_its_base(tmp_path):
    seen = []
    for base_seed, seed in ((0, 0), (0, 1), (1, 1)):
        save_adapter(save_tiny(tmp_path / "base", seed=base_seed), seed=seed)
        seen.append(json.dumps(tiny_backend("adapter").describe()))
    assert len(set(seen)) == 3


def test_a_base_that_has_moved_can_be_named(cli, tiny):
    save_adapter(tiny)
    expected = replies(cli, "before", "--model", "adapter")
    edit_config(base_model_name_or_path="/gone/models/base")
    advised = "--model", tiny, "--set", "models.responder.adapter=adapter"
    assert advised[-1] in cli(RUN, "--model", "adapter").err
    assert expected == replies(cli, "advised", *advised)
    assert expected == replies(cli, "added", "--checkpoint", "adapter", *advised)
    assert expected == replies(cli, "flags", "--model", tiny, "--checkpoint", "adapter")


def test_weights_beside_an_adapter_are_refused_since_it_could_apply_twice(cli, tiny):
    save_adapter(tiny).merge_and_unload().save_pretrained("adapter")
    outcome = cli(RUN, "--model", "adapter")
    assert (outcome.status, "both whole weights and an adapter" in " ".join(outcome.err.split())) == (2, True)


def test_training_starts_from_the_adapter_and_its_checkpoint_finds_it_again(cli, tiny):
    save_adapter(tiny).merge_and_unload().save_pretrained(shutil.copytree(tiny, "merged"))
    assert "--method direct" in cli("run --method sft --task sample --checkpoint adapter").err
    small = {"train.epochs": 1, "train.turns": 4, "train.validation_turns": 0}
    merged, adapted = (
        harness.run(**arguments("sft", each, small, out=f"on-{each}", limit=2)) for each in ("merged", "adapter")
    )
    assert read_lines(merged.folder / "train/log.jsonl")[0]["loss"] == pytest.approx(
        read_lines(adapted.folder / "train/log.jsonl")[0]["loss"]
    )
    evaluate = "run --task sample --judge none --limit 1 --set decoding.max_tokens=2 --checkpoint on-adapter"
    assert cli(evaluate).status == 0
    assert "different model" in " ".join(cli(evaluate, "--model", tiny).err.split())


FAULTS = {
    r"lack \S*0.mlp.down_proj.lora_A": lambda tensors: {
        key: each for key, each in tensors.items() if "down" not in key
    },
    r"hold \S*layers.7.\S*, .*which nothing uses": lambda tensors: (
        tensors | {key.replace(".1.", ".7."): each.clone() for key, each in tensors.items()}
    ),
    r"another shape to \S*lora_A": lambda tensors: {key: each[:4].clone() for key, each in tensors.items()},
}


@pytest.mark.parametrize("words", FAULTS)
def test_an_adapter_that_does_not_fit_is_refused_wherever_it_would_run(cli, tiny, words):
    save_adapter(tiny)
    save_file(FAULTS[words](load_file(f"adapter/{WEIGHTS}")), f"adapter/{WEIGHTS}")
    for backend in (tiny_backend("adapter"), tiny_backend(tiny).with_trained(Path("adapter"))):
        with pytest.raises(ConfigError, match=words):
            backend.network()
    with closing(VllmStandIn(tiny)) as server, pytest.raises(ConfigError, match=words):
        harness.run(method="direct", task="sample", judge="none", model=server.model, checkpoint="adapter")


def test_pickles_and_adapters_that_act_on_the_prompt_are_refused(cli, tiny):
    save_adapter(tiny, PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2))
    with pytest.raises(ConfigError, match="acts on the prompt"):
        tiny_backend("adapter").network()
    Path("adapter", WEIGHTS).rename("adapter/adapter_model.bin")
    for flag in ("--model", "--checkpoint"):
        assert "safetensors" in cli(RUN, flag, "adapter").err


@pytest.mark.parametrize("model", ["openai:gpt", "lm-eval:dummy", "scripted:any"])
def test_a_back_end_that_takes_no_adapter_says_so(cli, tiny, model):
    save_adapter(tiny)
    assert "needs a responder on transformers or vLLM" in cli(RUN, "--checkpoint", "adapter", "--model", model).err


def ignoring_adapters(server, folder):
    """Make a server load adapters, and answer with the base model all the same."""
    answer = server.answer
    server.answer = lambda body: answer(body | {"model": str(folder)} if "prompt" in body else body)


def test_an_adapter_is_evaluated_only_on_servers_that_apply_it(cli, tiny):
    save_adapter(tiny)
    greedy = "--checkpoint", "adapter", "--set", "decoding.temperature=0"
    expected = replies(cli, "local", *greedy, "--set", "models.responder.dtype=float32")
    with closing(VllmStandIn(tiny)) as good, closing(VllmStandIn(tiny)) as deaf:
        ignoring_adapters(deaf, tiny)
        assert replies(cli, "served", *greedy, "--model", good.model) == expected
        for model in (deaf.model, f"{good.model},{deaf.url}"):
            outcome = cli(RUN, *greedy, "--model", model)
            assert (outcome.status, "does not apply it" in " ".join(outcome.err.split())) == (2, True)


def test_rollouts_start_under_an_adapter_of_zeros_and_stop_once_one_is_ignored(tiny):
    with closing(VllmStandIn(tiny)) as server:
        ignoring_adapters(server, tiny)
        with pytest.raises(ConfigError, match="update-1 but does not apply it"):
            harness.run(**arguments("ppo", tiny, roles={"rollouts": server.model}))


def test_vllm_gets_room_for_an_adapters_largest_rank(tiny):
    save_adapter(tiny, lora(r=8, rank_pattern={"up_proj": 24}))
    assert Adapter.read(Path("adapter"), "hash").slot_rank == 32
