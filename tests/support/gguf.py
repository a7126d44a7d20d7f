"""A tiny random LLaMA for real engines to serve. `python tests/support/gguf.py OUT.gguf` writes it for llama-server.

One token holds a whole rationale and its closing quote, and is always the likeliest. A grammar allows it only inside
a string, so the model ends its JSON within a few tokens. It tests plumbing, and knows nothing.
"""

import json
import sys
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

RATIONALE = "Tiny words. Neutral."
CONTEXT_TOKENS = 8192
_WIDTH = 64  # One head of the size that every engine supports.
_SPECIAL = ["<|im_end|>", "<|im_start|>"]
_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message['role'] }}\n{{ message['content'] }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_LAYER = {
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_output": "self_attn.o_proj",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
    "attn_norm": "input_layernorm",
    "ffn_norm": "post_attention_layernorm",
}
_HUB_NAMES = {"token_embd": "model.embed_tokens", "output": "lm_head", "output_norm": "model.norm"} | {
    f"blk.0.{name}": f"model.layers.0.{hub_name}" for name, hub_name in _LAYER.items()
}


def write_gguf(path):
    import gguf

    vocabulary, weights = _vocabulary(), _weights()
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(1)
    writer.add_context_length(CONTEXT_TOKENS)
    writer.add_embedding_length(_WIDTH)
    writer.add_feed_forward_length(_WIDTH)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(list(vocabulary["vocab"]))
    kinds = gguf.TokenType
    writer.add_token_types([kinds.CONTROL if token in _SPECIAL else kinds.NORMAL for token in vocabulary["vocab"]])
    writer.add_token_merges([" ".join(pair) for pair in vocabulary["merges"]])
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(0)
    writer.add_add_bos_token(False)
    writer.add_chat_template(_TEMPLATE)
    for name, tensor in weights.items():
        writer.add_tensor(f"{name}.weight", tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_hub_folder(folder):
    """The same model, as vLLM loads it."""
    from safetensors.numpy import save_file
    from transformers import LlamaConfig, PreTrainedTokenizerFast

    vocabulary = _vocabulary()
    tokenizer = _tokenizer(models.BPE(vocabulary["vocab"], [tuple(pair) for pair in vocabulary["merges"]]))
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token=_SPECIAL[0], bos_token=_SPECIAL[1], chat_template=_TEMPLATE
    ).save_pretrained(folder)
    shape = {"hidden_size": _WIDTH, "intermediate_size": _WIDTH, "num_hidden_layers": 1, "num_attention_heads": 1}
    LlamaConfig(
        architectures=["LlamaForCausalLM"],
        vocab_size=len(vocabulary["vocab"]),
        max_position_embeddings=CONTEXT_TOKENS,
        eos_token_id=0,
        **shape,
    ).save_pretrained(folder)
    weights = {f"{_HUB_NAMES[name]}.weight": tensor for name, tensor in _weights().items()}
    save_file(weights, Path(folder, "model.safetensors"))
    return str(folder)


def _tokenizer(model):
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    return tokenizer


def _vocabulary():
    tokenizer, alphabet = _tokenizer(models.BPE()), pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=767, special_tokens=_SPECIAL, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train([str(Path(__file__).parents[2] / "care_model" / "rubric.toml")], trainer)
    model = json.loads(tokenizer.to_str())["model"]
    model["vocab"][RATIONALE.replace(" ", "Ġ") + '"'] = len(model["vocab"])
    return model


def _weights():
    random, tokens = np.random.default_rng(0), list(_vocabulary()["vocab"])
    rows = dict.fromkeys(_HUB_NAMES, _WIDTH) | dict.fromkeys(("token_embd", "output"), len(tokens))
    weights = {
        name: np.ones(_WIDTH) if name.endswith("norm") else random.normal(0, 0.01, (count, _WIDTH))
        for name, count in rows.items()
    }
    # The first dimension is constant, and so acts as a bias: for the rationale, then the end, and against whitespace.
    weights["token_embd"][:, 0] = 1
    weights["output"][:, 0] = [-2 if set(token) & set("ĠĊĉč") else 0 for token in tokens]
    weights["output"][[-1, 0], 0] = 4, 2
    return {name: tensor.astype(np.float32) for name, tensor in weights.items()}


if __name__ == "__main__":
    sys.path.remove(str(Path(__file__).resolve().parent))  # Or this file would shadow the `gguf` package.
    write_gguf(sys.argv[1])
