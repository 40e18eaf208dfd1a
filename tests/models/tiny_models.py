"""Tiny models with random weights, and rows that they can learn."""

import transformers
from transformers import AutoModelForQuestionAnswering

from tests.support import BERT, ROBERTA, row

SMALL = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
SHORT_VOCABULARY = 2000  # of the fixture `short_smollm`
ROBERTA_IDS = {"vocab_size": 50265, "pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2}
MODELS = {
    "bert": (BERT, "none", lambda: transformers.BertConfig(**SMALL)),
    "longformer": (
        ROBERTA,
        "question",
        lambda: transformers.LongformerConfig(attention_window=8, type_vocab_size=1, **SMALL, **ROBERTA_IDS),
    ),
    "led": (
        ROBERTA,
        "question",
        lambda: transformers.LEDConfig(
            d_model=32,
            attention_window=8,
            max_encoder_position_embeddings=64,
            **{
                f"{side}_{name}": size
                for side in ("encoder", "decoder")
                for name, size in {"layers": 1, "attention_heads": 2, "ffn_dim": 32}.items()
            },
            **ROBERTA_IDS,
        ),
    ),
}
# The answer is always the same word, so a tiny model learns to find it, but only if labels and padding are right.
ROWS = [row("one " * before + "here" + " two" * (before * 7 % 11), ("here", 4 * before)) for before in range(1, 41)]


def tiny(kind):
    transformers.set_seed(0)
    return AutoModelForQuestionAnswering.from_config(MODELS[kind][2]())


def tiny_t5():
    transformers.set_seed(0)
    sizes = {"d_model": 32, "d_kv": 16, "d_ff": 32, "num_layers": 1, "num_heads": 2}
    config = transformers.T5Config(**sizes, dropout_rate=0.0, decoder_start_token_id=0)
    return transformers.AutoModelForSeq2SeqLM.from_config(config)


def tiny_llama(vocabulary=SHORT_VOCABULARY, tied=True):
    """With tied embeddings, it writes nothing but line breaks until it is trained."""
    transformers.set_seed(0)
    ids = {
        "vocab_size": vocabulary,
        "bos_token_id": 1,
        "eos_token_id": 0,
        "pad_token_id": 2,
    }  # it does not know its EOS
    config = transformers.LlamaConfig(**SMALL, **ids, tie_word_embeddings=tied)
    return transformers.AutoModelForCausalLM.from_config(config)
