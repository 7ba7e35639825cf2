"""Grammars over tokenizers of other kinds than the byte-level one."""

import string

import pytest
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from harness import Form, Number, OneOf
from harness.nn.chat import ChatTokenizer
from tests.nn.test_mistral import save_tekken
from tests.support.scripted import with_context
from tests.support.tiny import TEMPLATE, make_tokenizer, save_tiny, tiny_backend

FORM = Form(mood=OneOf(["提问 é", "雨 é"]), grade=Number(1, 5))


def saved(core):
    return PreTrainedTokenizerFast(tokenizer_object=core, bos_token="<s>", eos_token="</s>", chat_template=TEMPLATE)


def numbered(*tokens):
    return {token: id for id, token in enumerate(dict.fromkeys(["</s>", "<s>", "<unk>", *tokens]))}


def sentence_piece(_, spelled=range(256)):
    vocabulary = numbered(*(f"<0x{byte:02X}>" for byte in spelled), "▁", *string.ascii_letters)
    core = Tokenizer(models.BPE(vocabulary, [], unk_token="<unk>", byte_fallback=True))
    core.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    core.decoder = decoders.Sequence(steps)
    return saved(core)


def tekken(folder):
    save_tekken(folder, "v7")
    return ChatTokenizer.load(str(folder), None).tokenizer


def whole_words(_, decoder=None):
    core = Tokenizer(models.WordLevel(numbered("Mood", ":", "sad"), unk_token="<unk>"))
    core.pre_tokenizer, core.decoder = pre_tokenizers.Whitespace(), decoder
    return saved(core)


@pytest.mark.parametrize(
    ("make", "met"),
    [
        (sentence_piece, "grammar"),
        (tekken, "grammar"),
        (lambda _: make_tokenizer(), "grammar"),
        (whole_words, "unsupported"),
        (lambda folder: whole_words(folder, decoders.ByteLevel()), "unsupported"),
        (lambda folder: sentence_piece(folder, range(128)), "ignored"),  # it cannot spell these labels
    ],
)
def test_a_form_is_filled_or_counted_as_not(tmp_path, make, met):
    tokenizer = make(tmp_path / "made")
    spare_rows = {"vocab_size": len(tokenizer) + 77, "eos_token_id": tokenizer.eos_token_id}
    tokenizer.save_pretrained(save_tiny(tmp_path / "model", **spare_rows), save_format="hf")
    answer, trace = with_context(tiny_backend(tmp_path / "model"), lambda ctx: ctx.fill("Hi", FORM, probabilities=True))
    assert trace.calls[0].format == met
    assert ("fallback" in trace.flags, len(answer.probabilities)) == ((False, 2) if met == "grammar" else (True, 0))
