"""Training's fast paths give the numbers of plain passes, in fewer operators and less memory."""

import random

import pytest
import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM

from benchmarks.operators import per_plain_pass, per_training_pass
from harness import TrainingError, rl
from harness.nn import Span, weights
from harness.nn import network as networks
from harness.nn.attention import TREE_MODEL_TYPES, RowLayout, TreeLayout, layout_for
from harness.nn.norms import FusedRMSNorm, fuse_norms
from harness.nn.prefix_tree import PrefixTree
from harness.rl.supervised import cross_entropy
from tests.nn.test_footprint import LiveBytes
from tests.nn.test_lean_decoding import adapted
from tests.nn.test_prefix_sharing import plain_logits, related_spans
from tests.support.tiny import plain_model, save_tiny, tiny_backend


def unrelated_spans():
    """Turns of different episodes, which share only an instruction, and one that repeats."""
    dice = random.Random(0)
    rows = [[1, 8, 9, *dice.choices(range(5, 500), k=dice.randrange(20, 200))] for _ in range(6)]
    return [Span(row[:-9], row[-9:]) for row in [*rows, rows[0]]]


def choice_spans():
    """As a planner asks: every choice after each prompt."""
    return [Span(span.prompt, [30, 40 + choice, 31]) for span in unrelated_spans() for choice in range(8)]


def layout_of(spans):
    return type(layout_for(PrefixTree.build([span.inputs for span in spans]), torch.device("cpu"), torch.float32))


@pytest.mark.parametrize(
    ("model_type", "spans", "layout"),
    [("llama", related_spans(), TreeLayout), *((each, unrelated_spans(), RowLayout) for each in TREE_MODEL_TYPES)],
)
def test_log_probabilities_and_gradients_equal_those_of_plain_peft(tmp_path, monkeypatch, model_type, spans, layout):
    folder = save_tiny(tmp_path / "model", model_type, sliding_window=None)
    network = adapted(tiny_backend(folder).network())
    network.save(tmp_path / "adapter")
    model = PeftModel.from_pretrained(plain_model(folder), tmp_path / "adapter", is_trainable=True)
    monkeypatch.setattr(networks, "CHUNK_LOGITS", 5 * 600)
    assert layout_of(spans) is layout

    ours, entropy = network.log_probs(spans, 0.7, with_entropy=True)
    plain = torch.distributions.Categorical(logits=plain_logits(model, spans) / 0.7)
    theirs = plain.log_prob(network.continuation_tokens(spans))
    torch.testing.assert_close((ours, entropy), (theirs, plain.entropy()), atol=1e-4, rtol=1e-4)
    (ours.mean() + theirs.mean()).backward()
    named = {name.replace(".default.", "."): weight for name, weight in model.base_model.model.named_parameters()}
    for name, weight in network.parameters().items():
        torch.testing.assert_close(weight.grad, named[name].grad, atol=1e-5, rtol=1e-3)


def test_on_an_accelerator_a_planners_choices_share_one_row_with_the_same_gradients(tiny, monkeypatch):
    network, spans = adapted(tiny_backend(tiny).network()), choice_spans()
    tree = PrefixTree.build([span.inputs for span in spans])
    layout = layout_for(tree, torch.device("meta"), torch.bfloat16)
    assert (layout._shape[0], len(layout._twigs)) == (6, 6 * 7)

    def learn():
        values = network.mean_logits(spans)
        return values, torch.autograd.grad(values.square().mean(), list(network.parameters().values()))

    as_a_tree = learn()
    monkeypatch.setattr(weights, "layout_for", lambda tree, device, _: RowLayout(tree, device, tree.trunks(4)))
    torch.testing.assert_close(learn(), as_a_tree, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize(
    ("room", "asked", "tokens"), [(0, None, 2048), (5300, None, 4096), (10**6, None, 16384), (10**6, 3000, 3000)]
)
def test_passes_grow_with_a_gpus_room_unless_their_size_is_given(tiny, monkeypatch, room, asked, tokens):
    network, sizes = tiny_backend(tiny).network(), []
    monkeypatch.setattr(network, "batches", lambda sequences, size: sizes.append(size) or [[0]])
    monkeypatch.setattr(network._weights, "room_for_tokens", room)
    rl.totals(network, [[1]], rl.LoopOptions(microbatch_tokens=asked), lambda rows: torch.zeros(()))
    assert sizes == [tokens]


def test_an_actor_and_its_reference_keep_one_size_of_pass_until_the_next_run(tmp_path, monkeypatch):
    reference = tiny_backend(save_tiny(tmp_path / "model")).network()
    actor = reference.fork(4, 0)
    monkeypatch.setattr(reference._weights, "device", torch.device("cuda"))
    monkeypatch.setattr(weights, "spare_bytes", lambda device: 10**12)
    assert actor.pass_tokens(2048) == 16384
    monkeypatch.setattr(weights, "spare_bytes", lambda device: 0)
    assert actor.pass_tokens(2048) == reference.pass_tokens(2048) == 16384
    reference._weights.drop_adapters()
    assert reference.pass_tokens(2048) == 2048


@pytest.mark.parametrize("model_type", TREE_MODEL_TYPES)
def test_fused_norms_give_the_same_logits(tmp_path, model_type):
    model, spans = plain_model(save_tiny(tmp_path / "model", model_type, sliding_window=None)), unrelated_spans()[:1]
    scales = [weight for name, weight in model.named_parameters() if "norm" in name]
    for scale in scales:
        torch.nn.init.uniform_(scale, 0.5, 1.5)
    before = plain_logits(model, spans)
    fuse_norms(model)
    assert sum(isinstance(module, FusedRMSNorm) for module in model.modules()) == len(scales) > 0
    torch.testing.assert_close(plain_logits(model, spans), before, atol=1e-4, rtol=1e-4)


def test_a_pass_has_no_more_operators_than_a_plain_padded_one(tmp_path):
    folder, spans = save_tiny(tmp_path / "model", num_hidden_layers=6), unrelated_spans()
    ours = per_training_pass(tiny_backend(folder).network().fork(16, 0), spans)
    assert 500 < ours <= per_plain_pass(AutoModelForCausalLM.from_pretrained(folder), spans)


def test_logits_exist_only_a_chunk_at_a_time(tmp_path, monkeypatch):
    network = tiny_backend(save_tiny(tmp_path / "model", vocab_size=8192)).network().fork(4, 0)
    monkeypatch.setattr(networks, "CHUNK_LOGITS", 16 * 8192)
    with LiveBytes() as live:
        network.log_probs([Span([1], [20] * 512)], 0.7, with_entropy=True)[0].sum().backward()
    assert live.peak < 512 * 8192 * 4


def test_running_out_of_memory_halves_the_microbatch_and_changes_no_step(tiny, capsys):
    base, spans, options = tiny_backend(tiny).network(), unrelated_spans(), rl.LoopOptions()

    def step(room):
        def allocate(module, inputs):
            if inputs[0].numel() > room:
                raise torch.OutOfMemoryError("CUDA out of memory.")

        network = adapted(base)
        optimiser, loss = rl.Optimiser(network.parameters(), 0.01), cross_entropy(network, spans)
        with base._weights.model.get_input_embeddings().register_forward_pre_hook(allocate):
            records = [optimiser.update(network, spans, options, loss) for _ in range(2)]
            return [*records, rl.totals(network, spans, options, loss)]

    roomy = step(10**6)
    assert not capsys.readouterr().err
    assert step(300) == [pytest.approx(record, rel=1e-3) for record in roomy]
    assert 1 <= capsys.readouterr().err.count("Out of memory in training") <= 2
    with pytest.raises(TrainingError, match="gradient_checkpointing"):
        step(10)
