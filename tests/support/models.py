"""Tiny real models, built at random with a tokenizer of their own, so that tests need no download."""

from dataclasses import replace
from functools import cache

import torch
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModel, PreTrainedTokenizerFast

from care.training.starter.corpus import own_examples
from care_model import checkpoint
from care_model.config import ModelConfig
from care_model.exemplars import choose_exemplars
from care_model.model import CareModel


@cache
def labelled_examples(count=200):
    return list(own_examples(ModelConfig()))[:count]


def build_backbone(folder, model_type="bert"):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=900, special_tokens=["<pad>", "<end>"], initial_alphabet=pre_tokenizers.ByteLevel.alphabet()
    )
    tokenizer.train_from_iterator([example.window.reply for example in labelled_examples()], trainer)
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>", eos_token="<end>").save_pretrained(folder)
    shape = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    if model_type not in ("bert", "mpnet"):
        shape |= {"num_key_value_heads": 1, "head_dim": 16, "bos_token_id": 1, "eos_token_id": 1}
    torch.manual_seed(0)
    config = AutoConfig.for_model(
        model_type, vocab_size=900, max_position_embeddings=128, initializer_range=0.1, **shape
    )
    AutoModel.from_config(config).save_pretrained(folder)
    return str(folder)


def tiny_config(backbone, **changes):
    return replace(ModelConfig(backbone=backbone, retriever=backbone, width=16, attention_heads=2), **changes)


def build_model(backbone, **changes):
    """Untrained, but with heads sharp enough that different replies get different scores."""
    torch.manual_seed(0)
    model = CareModel(tiny_config(backbone, **{"risk_threshold": 0.5} | changes)).eval()
    model.heads.weight_PVD.data *= 20
    model.fill_bank(choose_exemplars(labelled_examples(60), model.config.rubric))
    return model


def save_model(backbone, folder, **changes):
    checkpoint.save(build_model(backbone, **changes), folder)
    return folder
