"""Mistral's tokenizer files give the ids that Mistral's own library gives."""

import base64
import json

import pytest
from mistral_common.protocol.instruct.request import ChatCompletionRequest
from mistral_common.tokens.tokenizers.mistral import MistralTokenizer
from mistral_common.tokens.tokenizers.tekken import Tekkenizer
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import MistralConfig, PreTrainedTokenizerFast

from harness.backends.lm_eval.chat import chat_of
from harness.nn.chat import ChatTokenizer

CHAT = [
    {"role": "system", "content": "Be kind."},
    {"role": "user", "content": "I'm tired"},
    {"role": "assistant", "content": "Why is that?"},
    {"role": "user", "content": "It is the heat."},
]


def save_tekken(folder, version):
    pieces = [*(bytes([byte]) for byte in range(256)), b"th", b"is", b" is", b" th", b" the"]
    vocab = [
        {"rank": at, "token_bytes": base64.b64encode(each).decode(), "token_str": None}
        for at, each in enumerate(pieces)
    ]
    specials = [dict(each) for each in Tekkenizer.DEPRECATED_SPECIAL_TOKENS]
    sizes = {"num_vocab_tokens": len(vocab), "default_vocab_size": len(vocab) + 30, "default_num_special_tokens": 30}
    config = {"pattern": r" ?\p{L}+| ?[^\s\p{L}]+|\s+", "version": version, **sizes}
    MistralConfig(vocab_size=len(vocab) + 30, max_position_embeddings=512).save_pretrained(folder)
    (folder / "tekken.json").write_text(json.dumps({"config": config, "vocab": vocab, "special_tokens": specials}))
    request = ChatCompletionRequest(messages=CHAT)
    return MistralTokenizer.from_file(str(folder / "tekken.json")).encode_chat_completion(request).tokens


@pytest.mark.parametrize("version", ["v3", "v7"])
@pytest.mark.parametrize("has_other_files", [False, True])
def test_prompts_have_mistrals_own_ids(tmp_path, version, has_other_files):
    expected = save_tekken(tmp_path, version)
    if has_other_files:
        ChatTokenizer.load(str(tmp_path), None).tokenizer.save_pretrained(tmp_path, save_format="hf")
        assert (tmp_path / "tokenizer.json").exists()
    chat = ChatTokenizer.load(str(tmp_path), None)
    assert chat.prompt(CHAT, 1)[0] == expected
    assert (chat.end_tokens, chat.text(chat.tokens("It is.</s>"))) == ({2}, "It is.")


def test_a_wrong_word_pattern_is_mended_unless_a_checkpoint_was_trained_with_it(tmp_path):
    words = ["?", "[INST]", "'The", "'T", "he", *map(str, range(100_000))]  # smaller vocabularies are never affected
    core = Tokenizer(models.WordLevel({word: at for at, word in enumerate(words)}, unk_token="?"))
    core.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Split("'T", behavior="isolated")])
    core.add_special_tokens(["[INST]"])
    PreTrainedTokenizerFast(tokenizer_object=core).save_pretrained(tmp_path)
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "mistral", "transformers_version": "4.50.0"}))
    earlier, now = (ChatTokenizer.load(str(tmp_path), None, prompt_format=format) for format in (1, 2))
    assert (earlier.tokens("'The"), now.tokens("'The")) == ([3, 4], [2])
    assert earlier.describe() != now.describe()


def test_lm_evals_models_get_the_same_ids(tmp_path):
    from lm_eval.models.huggingface import HFLM
    from transformers import AutoConfig, AutoModelForCausalLM

    expected = save_tekken(tmp_path, "v7")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = AutoConfig.from_pretrained(tmp_path, num_key_value_heads=1, head_dim=8, **sizes)
    AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path)
    model = HFLM(str(tmp_path), device="cpu")
    prompt = chat_of(model).render(CHAT)
    assert model.tok_batch_encode([prompt])[0][0].tolist() == expected
