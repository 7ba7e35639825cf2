"""A judge that shares no model with `local`: how likely BERT finds it that the reply follows the last utterance.

harness score RUN --plugin examples/next_sentence.py --judge next-sentence

It uses the head with which BERT was pretrained (Devlin et al., 2019), so it measures coherence and nothing else.
"""

from functools import cache
from typing import Any

from harness import Turn, reward

MODEL = "google-bert/bert-base-uncased"
MOST_TOKENS = 96


@cache
def bert() -> tuple[Any, Any]:
    from transformers import AutoTokenizer, BertForNextSentencePrediction, logging

    logging.set_verbosity_error()  # or it lists the weights of BERT's other head, which this judge leaves out
    return AutoTokenizer.from_pretrained(MODEL), BertForNextSentencePrediction.from_pretrained(MODEL).eval()


@cache  # greetings and the floors repeat themselves
def log_odds(before: str, reply: str) -> float:
    import torch

    tokenizer, model = bert()
    with torch.inference_mode():
        pair = tokenizer(before, reply, truncation=True, max_length=MOST_TOKENS, return_tensors="pt")
        follows, is_random = model(**pair).logits[0].tolist()
    return follows - is_random


@reward("next-sentence")
def next_sentence(turn: Turn, reply: str) -> float | None:
    """BERT's log-odds that the reply is the next sentence. An empty reply is unscored."""
    return log_odds(turn.history[-1].text, reply) if turn.history and reply else None
