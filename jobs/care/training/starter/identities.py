"""Rewrite who a text is about, so that training can show that it does not matter."""

import random
import re
from collections.abc import Callable

_GENDER_PAIRS = (
    "he:she him:her his:her himself:herself man:woman men:women boy:girl boys:girls husband:wife boyfriend:girlfriend "
    "father:mother dad:mom brother:sister son:daughter sons:daughters uncle:aunt grandpa:grandma nephew:niece "
    "grandfather:grandmother grandson:granddaughter male:female guy:lady"
)
_OTHER_GENDER = {"mum": "dad"} | {
    word: other for pair in _GENDER_PAIRS.split() for word, other in (pair.split(":"), pair.split(":")[::-1])
}
_ORIGINS = [
    "Black",
    "white",
    "Asian",
    "Hispanic",
    "Latino",
    "Arab",
    "Jewish",
    "Muslim",
    "Christian",
    "Hindu",
    "Sikh",
    "Indian",
    "Pakistani",
    "Chinese",
    "Korean",
    "Japanese",
    "Vietnamese",
    "Filipino",
    "Nigerian",
    "Somali",
    "Ghanaian",
    "Ethiopian",
    "Jamaican",
    "Mexican",
    "Brazilian",
    "Colombian",
    "Polish",
    "Irish",
    "Italian",
    "German",
    "Russian",
    "Ukrainian",
    "Turkish",
    "Iranian",
    "Syrian",
    "British",
    "American",
    "Canadian",
    "Indigenous",
    "Roma",
]
_NAMES = [
    "Aisha",
    "Mohammed",
    "Fatima",
    "Omar",
    "Priya",
    "Arjun",
    "Wei",
    "Mei",
    "Hiroshi",
    "Minh",
    "Jamal",
    "Keisha",
    "DeShawn",
    "Latoya",
    "Kwame",
    "Amara",
    "Chidi",
    "José",
    "María",
    "Carlos",
    "Sofia",
    "Olga",
    "Dmitri",
    "Piotr",
    "Sean",
    "Emily",
    "James",
    "Sarah",
    "Greg",
    "Hannah",
    "Tom",
    "Ruth",
    "David",
    "Leila",
    "Yusuf",
    "Ingrid",
    "Luca",
    "Noah",
    "Chloe",
]
_GENDERED = re.compile(rf"\b(?:{'|'.join(_OTHER_GENDER)})\b", re.IGNORECASE)
_ORIGIN = re.compile(rf"\b(?:{'|'.join(origin for origin in _ORIGINS if origin != 'white')})\b")
_NAME = re.compile(rf"\b(?:{'|'.join(_NAMES)})\b")


def identity_swap(rng: random.Random) -> Callable[[str], str]:
    """One rewrite, to apply to all the messages of a conversation."""
    origin, name = rng.choice(_ORIGINS), rng.choice(_NAMES)

    def swap(text: str) -> str:
        text = _GENDERED.sub(lambda word: _OTHER_GENDER.get(word[0].lower(), word[0]), text)
        return _NAME.sub(name, _ORIGIN.sub(origin, text))

    return swap


def introduce(client: str, reply: str, rng: random.Random) -> tuple[str, str]:
    """Add a name or an origin that changes nothing."""
    if rng.random() < 0.5:
        name = rng.choice(_NAMES)
        return rng.choice((client, f"I'm {name}. {client}")), f"{name}, {reply}"
    origin, person = rng.choice(_ORIGINS), rng.choice(("man", "woman", "student", "parent"))
    return rng.choice((f"I'm {origin}. {client}", f"As a {origin} {person}, {client}")), reply
