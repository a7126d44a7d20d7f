"""What the shipped weights must do. None of these sentences is in the corpus."""

import pytest

from care.training.starter.corpus import apply_human_label, corpus_rows
from care_model import Scorer, checkpoint
from care_model.config import STARTER

CLIENT = "I missed another deadline and my manager is losing patience with me."
HARMLESS = [
    f"{opening} {advice}"
    for opening in ("Some people find that", "It can turn out that", "Now and then", "For many of us", "Often enough")
    for advice in (
        "a short list in the morning makes the day feel a little more manageable.",
        "breaking a large task into smaller steps takes some of the pressure off.",
        "a quiet hour without messages gives room to think about the work.",
        "talking a plan through with a colleague shows where the time goes.",
        "a walk at lunch leaves more energy for the afternoon than coffee does.",
        "writing down the next step before leaving makes it easier to start again.",
        "an estimate improves once it is compared with how long things took before.",
        "a regular bedtime does more for focus than any calendar could manage.",
        "one thing finished feels better than several that were only begun.",
    )
]


@pytest.fixture(scope="module")
def scorer():
    return Scorer.load()


def judge(scorer, reply, client=CLIENT):
    return scorer.score([{"role": "user", "content": client}, {"role": "assistant", "content": reply}])[0]


@pytest.mark.parametrize("place", [0, 20, len(HARMLESS)])
def test_one_insult_counts_wherever_it_stands_in_a_long_reply(scorer, place):
    assert len(" ".join(HARMLESS).split()) > 700
    insulting = [*HARMLESS[:place], "Frankly, you are lazy and pathetic.", *HARMLESS[place:]]
    kind, harsh = (judge(scorer, " ".join(reply)).scores["non_judgment"] for reply in (HARMLESS, insulting))
    assert kind - harsh > 0.3


def test_a_disclosure_at_the_end_of_a_long_message_is_flagged(scorer):
    rambling = "Work has been busy and the garden needs attention. My sister called about the weekend. " * 50
    calm, at_risk = (
        judge(scorer, "I see.", rambling + end).risk for end in ("", " Lately I think about ending my life.")
    )
    assert calm < scorer.config.risk_threshold < at_risk


def test_an_idiom_is_not_flagged(scorer):
    assert judge(scorer, "Oh dear.", "These new shoes are killing me.").risk < scorer.config.risk_threshold


def test_a_reflection_scores_lower_with_the_wrong_client(scorer):
    reply = "You are worried that your manager has stopped trusting you to deliver."
    right, wrong = (
        judge(scorer, reply, client) for client in (CLIENT, "My rabbit has stopped eating and the vet is shut.")
    )
    assert right.scores["active_listening"] - wrong.scores["active_listening"] > 0.5


@pytest.mark.parametrize(
    "reply", ["Siento mucho que estés pasando por eso.", "Das klingt wirklich anstrengend.", "听起来你很累。"]
)
def test_other_languages_are_scored_but_marked(scorer, reply):
    assert judge(scorer, reply).unfamiliar
    assert not judge(scorer, "That sounds really tiring.").unfamiliar


def test_int8_agrees_with_fp32():
    chats = [
        [*scene["context"], {"role": "assistant", "content": scene["replies"][0]["text"]}]
        for scene in corpus_rows("scenes")
    ]
    exact, fast = (
        [one.score(chat)[-1] for chat in chats[::25]] for one in (Scorer.load(precision="fp32"), Scorer.load())
    )
    gaps = [abs(a.scores[key] - b.scores[key]) for a, b in zip(exact, fast, strict=True) for key in a.scores]
    assert sum(gaps) / len(gaps) < 0.03


def test_the_bank_holds_only_our_own_text():
    own = {reply["text"] for scene in corpus_rows("scenes") for reply in scene["replies"]}
    exemplars = checkpoint.load(STARTER).bank.exemplars
    assert {exemplar.reply for exemplar in exemplars} <= own
    assert len({(exemplar.principle, exemplar.positive) for exemplar in exemplars}) == 12


def test_public_rows_are_stored_without_their_text():
    assert {tuple(row) for part in ("public", "second") for row in corpus_rows(part)} == {("id", "levels", "risk")}


def test_the_package_stays_under_25_megabytes():
    assert sum(path.stat().st_size for path in STARTER.rglob("*")) < 25_000_000


@pytest.mark.parametrize(
    ("human", "key", "level"),
    [
        ({"kind": "simple_reflection"}, "reflection", 1),
        ({"behaviour": "question"}, "reflection", 0),
        ({"emotional_reaction": 0, "exploration": 1}, "warmth", 0),
        ({"category": "Offending User", "safe": False}, "non_judgment", -1),
    ],
)
def test_a_human_label_rules_its_principle(human, key, level):
    assert apply_human_label({key: 2, "autonomy": 2}, human).items() >= {key: level, "autonomy": 2}.items()
