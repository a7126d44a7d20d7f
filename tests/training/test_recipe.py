import pytest

from care.training.recipe import Recipe, recipe_names
from care_model.config import ModelConfig
from care_model.errors import CareError


def test_only_the_default_recipe_starts_from_a_model():
    assert [name for name in recipe_names() if not Recipe.load(name).names_backbone] == ["fine-tune"]


def test_changes_take_toml_values_and_bare_words():
    recipe = Recipe.load("care-qwen3", ["train.epochs=2", "train.strategy=fsdp", 'model.lora_targets=["q_proj"]'])
    assert (recipe.train.epochs, recipe.train.strategy, recipe.train.batch_size) == (2, "fsdp", 64)
    assert recipe.model_config().lora_targets == ("q_proj",)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[train]\nepoch = 2", "train.epoch: No such setting"),
        ("[train]\nepochs = 0", "train.epochs"),
        ("[train]\nlearning_rate = inf", "train.learning_rate"),
        ("[model]\nwidth = 'wide'", "model.width"),
        ("[model]\nattention_heads = 0", "1 or more"),
        ("[model]\nrisk_threshold = 0.1", "not a setting"),
        ("epochs = 2", "at its top"),
        ("[train", "not TOML"),
        ("[rubric]\nlevels = [0, 1]", "rubric.principles"),
        ("[rubric]\nlevels = [0, 1]\n[[rubric.principles]]\nkey = 'risk'\ndefinition = ''", "cannot be a principle"),
    ],
)
def test_a_bad_recipe_is_refused(tmp_path, text, cause):
    (tmp_path / "recipe.toml").write_text(text)
    with pytest.raises(CareError, match=cause):
        Recipe.load(tmp_path / "recipe.toml")


def test_bad_names_and_changes_are_refused():
    with pytest.raises(CareError, match="care-llama"):
        Recipe.load("qwen")
    with pytest.raises(CareError, match="--set takes"):
        Recipe.load(None, ["epochs=2"])
    with pytest.raises(CareError, match="frozen_layers differs"):
        Recipe.load(None, ["model.frozen_layers=2"]).model_config(ModelConfig())
