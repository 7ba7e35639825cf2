import pytest
import torch
from peft import PeftModel

from harness import Sampling
from harness.nn import Span
from harness.rl import Replies, satisfaction_rewards
from harness.trainers.ppo.loop import update
from harness.trainers.tosca.loop import update_responder
from harness.trainers.tosca.options import RLOptions
from tests.support.learners import Ppo
from tests.support.tiny import plain_model, tiny_backend

PROMPT = [1, 3, 40, 41, 0, 4]
# The last reply ends in the end token, which is also the padding token.
SPANS = [Span(PROMPT, [50, 51, 52]), Span([*PROMPT, 9], [60]), Span(PROMPT, [50, 0])]


def make_responder(tiny, dtype="float32", ppo=None, **options):
    options = RLOptions(**{"iterations": 25, "turns_per_iteration": 64, **options}, ppo=ppo or {})
    return Ppo(tiny_backend(tiny, dtype=dtype), options)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("weights", ["lora", "full"])
def test_at_first_kl_is_zero_and_the_ratio_is_one(tiny, weights, dtype):
    record = make_responder(tiny, dtype, weights=weights).learn(SPANS, [5, 0, 2])
    assert (record["kl"], record["approx_kl"], record["clip_fraction"]) == pytest.approx((0, 0, 0), abs=1e-7)
    assert record["actor_gradient_norm"] > 0


def test_log_probabilities_are_read_before_each_token_at_the_sampling_temperature(tiny):
    responder, model, replies = make_responder(tiny), plain_model(tiny), Replies(SPANS, [5, 0, 2], "cpu")
    log_probs = responder.actor.log_probs(replies)
    assert replies.mask.sum(1).tolist() == [3, 1, 2]
    for row, span in enumerate(SPANS):
        logits = model(torch.tensor([[*span.prompt, *span.continuation]])).logits[0].detach() / 0.7
        for at, token in enumerate(span.continuation):
            expected = logits[len(span.prompt) - 1 + at].log_softmax(0)[token]
            assert float(log_probs[row, at]) == pytest.approx(float(expected), abs=1e-4)
    record = responder.learn(SPANS, [5, 0, 2])
    assert record["intrinsic_reward"] == pytest.approx(-float(log_probs[replies.mask].mean()))


def test_the_intrinsic_reward_has_the_chosen_sign_and_weight(tiny):
    def last_return(**ppo):
        responder, returns = make_responder(tiny, ppo={"centred": False, **ppo}), []
        responder.critic.update = lambda replies, loss, values, targets, rows: returns.append(targets) or {}
        responder.learn(SPANS, [5, 0, 2])
        return float(returns[0][0, 2])

    log_prob = float(make_responder(tiny).actor.log_probs(Replies(SPANS, [5, 0, 2], "cpu"))[0, 2])
    assert last_return(beta2=0) == pytest.approx(5)
    assert last_return(beta2=0.1) == pytest.approx(5 - 0.1 * log_prob)
    assert last_return(beta2=0.1, intrinsic="logprob") == pytest.approx(5 + 0.1 * log_prob)


@pytest.mark.parametrize("intrinsic", ["surprisal", "logprob"])
@pytest.mark.parametrize("learn", [update, update_responder], ids=["ppo", "tosca"])
def test_the_intrinsic_reward_pays_nothing_for_length(tiny, learn, intrinsic):
    responder, returns = make_responder(tiny, ppo={"beta2": 0.1, "intrinsic": intrinsic}), []
    responder.actor.batch = lambda replies: replies
    responder.actor.log_probs = responder.actor.reference_log_probs = lambda replies: -2.0 * replies.mask
    responder.critic.update = lambda replies, loss, values, targets, rows: returns.append(targets) or {}
    learn(responder.actor, responder.critic, Replies(SPANS, [1, 1, 1], "cpu"), responder.options)
    assert returns[0][:, 0].tolist() == pytest.approx([1, 1, 1])


def test_a_loss_that_has_taken_its_own_mean_is_refused(tiny):
    with pytest.raises(ValueError, match="a value for each reply or each token"):
        make_responder(tiny).actor.update(Replies(SPANS, [5, 0, 2], "cpu"), lambda log_probs: log_probs.mean())


def test_microbatches_change_no_gradient(tiny):
    whole, split = (make_responder(tiny, microbatch_tokens=size).learn(SPANS, [5, 0, 2]) for size in (1000, 1))
    assert split == pytest.approx(whole, abs=1e-4)


def test_the_critic_never_lags_the_rewards(tiny):
    """If it did, every reply's last tokens would take the blame."""
    critic = make_responder(tiny).critic
    for rewards in ([4.0, 5.0], [1.0, 2.0]):
        replies = Replies([Span([1, 30], [40, 41]), Span([1, 20], [42, 43])], rewards, critic.network.device)
        values = critic.centred_values(replies, satisfaction_rewards(replies.rewards, replies.mask, dense=False), 1)
        assert values.mean().item() == pytest.approx(sum(rewards) / 2)
        torch.testing.assert_close(critic.values(replies), values)


def test_further_epochs_move_the_ratio(tiny):
    record = make_responder(tiny, ppo={"epochs": 3, "actor_learning_rate": 0.02}).learn(SPANS, [5, 0, 2])
    assert record["clip_fraction"] > 0


@pytest.mark.parametrize("weights", ["lora", "full"])
def test_rewarding_one_word_raises_its_probability_while_the_reference_stays(tiny, weights):
    responder = make_responder(tiny, weights=weights, ppo={"actor_learning_rate": 0.005, "temperature": 1})
    with torch.no_grad():
        initial = responder.actor.reference.logits([Span(PROMPT, [0])])
    word = int(initial[0].topk(3).indices[-1])
    for step in range(25):
        replies = responder.actor.network.sample([PROMPT] * 64, [Sampling(2, 1, seed=64 * step + n) for n in range(64)])
        responder.learn(
            [Span(PROMPT, reply.tokens) for reply in replies], [5.0 * (word in reply.tokens) for reply in replies]
        )
    with torch.no_grad():
        assert initial.softmax(1)[0, word] < 0.05
        assert responder.actor.network.logits([Span(PROMPT, [0])]).softmax(1)[0, word] > 0.3
        assert torch.equal(responder.actor.reference.logits([Span(PROMPT, [0])]), initial)


def test_adapters_can_leave_the_lower_layers_alone(tiny, tmp_path):
    responder = make_responder(tiny, lora_layers=1, ppo={"actor_learning_rate": 0.01})
    responder.learn(SPANS, [5, 0, 2])
    assert {name.split(".")[2] for name in responder.actor.network.parameters()} == {"1"}
    responder.actor.network.save(tmp_path / "adapter")
    loaded = PeftModel.from_pretrained(plain_model(tiny), tmp_path / "adapter")
    expected = responder.actor.network.logits([Span(PROMPT, [0])])[0]
    torch.testing.assert_close(loaded(torch.tensor([PROMPT])).logits[0, -1], expected, atol=1e-4, rtol=1e-4)
