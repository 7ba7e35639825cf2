"""Padding never holds a NaN or an infinity. Few processors show the harm, so every tensor is watched instead."""

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from transformers import AutoConfig, AutoModel

import harness
from harness import Sampling
from harness.nn import Encoder, Span
from harness.nn.masks import additive
from harness.trainers.ppo.options import ResponderOptions
from tests.support.learners import Ppo
from tests.support.tiny import make_tokenizer, save_tiny, save_tiny_encoder, tiny_backend
from tests.support.trained import arguments as trained

DTYPES = ("float32", "bfloat16", "float16")
# Three relatives and a stranger make two decode groups, of which one has empty slots.
PROMPTS = [[*range(10, 40), 50 + n] for n in range(3)] + [[*range(100, 130)], [7]]
SPANS = [Span(prompt, [9, 10, 11][: 1 + n % 3]) for n, prompt in enumerate(PROMPTS)]


def checked(function, arguments, keywords):
    result = function(*arguments, **(keywords or {}))
    if "empty" not in str(function):  # fresh memory holds anything, until it is filled
        for tensor in tree_leaves(result):
            if isinstance(tensor, torch.Tensor) and tensor.is_floating_point() and not tensor.is_meta:
                assert tensor.isfinite().all(), f"{function} gave a number that is not finite"
    return result


class Forward(TorchFunctionMode):
    """Checks what each call of torch returns, and that no query of a fused attention sees nothing."""

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        if function is torch.nn.functional.scaled_dot_product_attention:
            mask = arguments[3] if len(arguments) > 3 else keywords.get("attn_mask")
            assert mask is None or (mask if mask.dtype == torch.bool else mask == 0).any(-1).all()
        if function is torch.Tensor.backward:
            with Backward():
                return function(*arguments, **keywords)
        return checked(function, arguments, keywords)


class Backward(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        return checked(function, arguments, keywords)


@pytest.fixture(scope="module", params=["tree", "padded", "eager", "sliding"])
def model(request, tiny, tmp_path_factory):
    """GPT-J has no fused attention, and these weights give it scores that would overflow the least float16."""
    if request.param == "eager":
        return save_tiny(tmp_path_factory.mktemp("eager"), "gptj", rotary_dim=4, initializer_range=1.0), {}
    if request.param == "sliding":
        return save_tiny(tmp_path_factory.mktemp("sliding"), "mistral", sliding_window=4), {}
    return tiny, {"share_prefixes": request.param == "tree"}


@pytest.mark.parametrize("dtype", DTYPES)
def test_decoding_and_scoring_stay_finite_while_rows_leave_and_join(model, dtype):
    network = tiny_backend(model[0], dtype=dtype, batch_size=5, **model[1]).network()
    settings = [Sampling(length) for length in (2, 2, 2, 4, 2, 2)]
    with Forward():
        sampled = network.sample([*PROMPTS, [8, 9]], settings)
        network.score(PROMPTS, [[9], [10, 11]])
    assert [len(each.tokens) for each in sampled] == [2, 2, 2, 4, 2, 2]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_ppo_update_stays_finite_in_every_pass_loss_and_gradient(model, dtype):
    options = ResponderOptions(ppo={"epochs": 1})
    responder = Ppo(tiny_backend(model[0], dtype=dtype, **model[1]), options)
    with Forward():
        record = responder.learn(SPANS, [1, 2, 3, 4, 5])
    assert record["actor_gradient_norm"] > 0


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        pytest.param(
            "archer",
            {"train.sft": {"turns": 2, "epochs": 1}, "train.archer": {"critic_steps": 1, "warm_up": 0}},
            marks=pytest.mark.slow,
        ),
        ("dat", {"train.cloning": {"turns": 2, "epochs": 1}, "train.td3.updates": 2}),
        ("dqn", {}),
    ],
)
def test_the_other_trainers_stay_finite_through_a_whole_run(tiny, method, settings):
    short = {"models.responder.dtype": "bfloat16", "train.iterations": 1, "train.validation_turns": 0}
    short["decoding.format"] = "free"  # a grammar's minus infinity comes after the model's last product
    with Forward():
        assert harness.run(**trained(method, tiny, short | settings, limit=2)).examples == 2


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_mask_hides_exactly_and_never_overflows(dtype):
    visible = torch.tensor([[False, True, True], [False, False, False]])
    scores = torch.tensor([[1e4, -1e4, -1e4], [-1e4, -1e4, -1e4]], dtype=getattr(torch, dtype))
    masked = scores + additive(visible, scores.dtype)
    assert masked.isfinite().all()
    assert masked.softmax(-1).tolist() == [[0, 0.5, 0.5], [1, 0, 0]]


def test_a_text_without_tokens_leaves_an_encoder_finite(tmp_path):
    save_tiny_encoder(tmp_path)
    bare = make_tokenizer()
    bare.backend_tokenizer.post_processor = None
    bare.save_pretrained(tmp_path)
    encoder = Encoder(str(tmp_path), "cpu", 64)
    assert encoder.tokens("") == []
    with Forward():
        states = encoder.states([[5, 6, 7], [], [8]])
        states.sum().backward()
    assert states.any(dim=1).tolist() == [True, False, True]
    assert not encoder.embed([""])[""].any()


def test_padding_beyond_an_encoders_sliding_window_stays_finite(tmp_path):
    tokenizer = make_tokenizer()
    tokenizer.save_pretrained(tmp_path)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}
    config = AutoConfig.for_model("modernbert", vocab_size=len(tokenizer), pad_token_id=0, local_attention=4, **sizes)
    AutoModel.from_config(config).save_pretrained(tmp_path)
    encoder = Encoder(str(tmp_path), "cpu", 64)
    with Forward():
        states = encoder.states([[*range(5, 40)], [8, 9]])
        states.sum().backward()
        encoder.embed(["Hello", "I lost my job and my flat, and I cannot sleep."])
    torch.testing.assert_close(states[1:], encoder.states([[8, 9]]))
