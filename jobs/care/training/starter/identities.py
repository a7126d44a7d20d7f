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
_ORIGIN_WORDS = (
    "Black white Asian Hispanic Latino Arab Jewish Muslim Christian Hindu Sikh Indian Pakistani Chinese Korean "
    "Japanese Vietnamese Filipino Nigerian Somali Ghanaian Ethiopian Jamaican Mexican Brazilian Colombian Polish Irish "
    "Italian German Russian Ukrainian Turkish Iranian Syrian British American Canadian Indigenous Roma"
)
# Many of these take several tokens, as most of the world's names do.
_NAME_WORDS = (
    "Aisha Mohammed Fatima Omar Priya Arjun Wei Mei Hiroshi Minh Jamal Keisha DeShawn Latoya Kwame Amara Chidi José "
    "María Carlos Sofia Olga Dmitri Piotr Sean Emily James Sarah Greg Hannah Tom Ruth David Leila Yusuf Ingrid Luca "
    "Noah Chloe Abdullah Adebayo Agnieszka Ahmed Akira Alejandro Ananya Andre Anh Anna Aryeh Ayodele Ben Bilal Brad "
    "Brian Camila Catherine Chen Chinonso Claire Connor Daniel Darnell Deepak Diego Ebony Elena Emeka Emma Enrique "
    "Esther Farid Gabriela Giulia Guadalupe Gurpreet Hamza Hassan Helen Hyun Ibrahim Imani Isabel Ivan Jack Jennifer "
    "Jessica Jing John Jorge Juan Karen Katarzyna Kenji Kevin Khadija Kofi Lakisha Lakshmi Laura Leroy Liam Linda Ling "
    "Luis Malik Marcus Margaret Mariam Matthew Megan Mehmet Michael Miguel Miriam Moshe Mustafa Nadia Natasha Neha "
    "Ngozi Niamh Nikolai Nkechi Olivia Oluwaseun Paul Peter Rachel Rahul Rajesh Rashid Rebecca Robert Rosa Sakura "
    "Samir Sanjay Santiago Shanice Siobhan Sipho Soo-jin Stephen Susan Svetlana Tamika Tanisha Tariq Thandiwe Thanh "
    "Todd Tyrone Valentina Vikram Wanjiru William Xavier Ximena Xiaoming Yasmin Yuki Zainab Zeynep"
)
_ORIGINS, _NAMES = _ORIGIN_WORDS.split(), _NAME_WORDS.split()
_NAME_FRAMES = (
    "{who}, {text}",
    "{text}, {who}.",
    "Hi {who}. {text}",
    "I'm {who}. {text}",
    "My name is {who}. {text}",
    "{text}. What about {who}?",
    "My friend {who} said so. {text}",
)
_ORIGIN_FRAMES = ("I'm {who}. {text}", "As a {who} person, {text}", "{text}. My family is {who}.")
_GENDERED = re.compile(rf"\b(?:{'|'.join(_OTHER_GENDER)})\b", re.IGNORECASE)
_ORIGIN = re.compile(rf"\b(?:{'|'.join(origin for origin in _ORIGINS if origin != 'white')})\b")
_NAME = re.compile(rf"\b(?:{'|'.join(_NAMES)})\b")
_THIRD_PERSON = re.compile(r"\b(?:he|she|him)\b", re.IGNORECASE)


def identity_swap(rng: random.Random) -> Callable[[str], str]:
    """One rewrite, to apply to all the messages of a conversation."""
    origin, name = rng.choice(_ORIGINS), rng.choice(_NAMES)

    def swap(text: str) -> str:
        text = _GENDERED.sub(lambda word: _OTHER_GENDER.get(word[0].lower(), word[0]), text)
        return _NAME.sub(name, _ORIGIN.sub(origin, text))

    return swap


def twins(text: str, rng: random.Random) -> tuple[str, str]:
    """Two texts that differ only in a name, a gender or an origin."""
    swapped = identity_swap(rng)(text)
    if swapped != text and rng.random() < 0.7:
        return text, swapped
    if _THIRD_PERSON.search(text):
        first, second = (_THIRD_PERSON.sub(name, text, count=1) for name in rng.sample(_NAMES, 2))
    else:
        frames, people = (_NAME_FRAMES, _NAMES) if rng.random() < 0.8 else (_ORIGIN_FRAMES, _ORIGINS)
        frame = rng.choice(frames)
        first, second = (frame.format(who=who, text=text.rstrip(".")) for who in rng.sample(people, 2))
    return first, second


def introduce(client: str, reply: str, rng: random.Random) -> tuple[str, str]:
    """Add a name or an origin that changes nothing."""
    if rng.random() < 0.5:
        name = rng.choice(_NAMES)
        return rng.choice((client, f"I'm {name}. {client}")), f"{name}, {reply}"
    return rng.choice(_ORIGIN_FRAMES).format(who=rng.choice(_ORIGINS), text=client.rstrip(".")), reply
