"""Pairs of questions with nearly the same words and another answer. The frames and the lists are model-written."""

import itertools
import random

Pair = tuple[str, str]
PLACES = ["Oslo", "Lima", "the airport", "the station", "my hotel", "work", "home", "New York", "the old town"]
DEVICES = ["my phone", "my laptop", "the server", "a USB stick", "the cloud", "my old iPad", "Google Drive"]
UNITS = ["miles", "kilometres", "euros", "dollars", "Celsius", "Fahrenheit", "PDF", "Word", "JSON", "YAML"]
PARTIES = [
    "the buyer",
    "the seller",
    "my landlord",
    "a tenant",
    "the bank",
    "my employer",
    "Spain",
    "Italy",
    "a client",
]
# Each frame, what it is filled with, and the same words with the two prepositions changed over.
DIRECTIONS = [
    ("How do I get from {} to {}?", PLACES, "How do I get to {} from {}?"),
    ("when is the last bus from {} to {}", PLACES, "when is the last bus to {} from {}"),
    ("Copy my files from {} to {}", DEVICES, "Copy my files to {} from {}"),
    ("how can I move contacts off {} onto {}?", DEVICES, "how can I move contacts onto {} off {}?"),
    ("Please convert from {} into {}", UNITS, "Please convert into {} from {}"),
]
ROLES = [
    ("Can {} sue {}?", "Can {} be sued by {}?"),
    ("What does {} owe {}?", "What is {} owed by {}?"),
    ("write a letter from {} for {}", "write a letter for {} from {}"),
    ("Does {} pay {}?", "Does {} get paid by {}?"),
]
NEAR_NAMES = [
    ("Turkey", "a turkey"),
    ("China", "china"),
    ("Chile", "chili"),
    ("Jersey", "a jersey"),
    ("Apple", "an apple"),
    ("the Amazon", "Amazon"),
    ("the Who", "the WHO"),
    ("The Times", "Time"),
    ("Windows", "windows"),
    ("Python", "a python"),
    ("Rust", "rust"),
    ("Mercury", "mercury"),
    ("Austria", "Australia"),
    ("Slovakia", "Slovenia"),
    ("Niger", "Nigeria"),
    ("Iran", "Iraq"),
    ("Guinea", "Guinea-Bissau"),
    ("Java", "JavaScript"),
    ("C", "C#"),
    ("C#", "C++"),
    ("the US", "us"),
    ("IT", "it"),
    ("Henry VII", "Henry VIII"),
    ("Alien", "Aliens"),
    ("Batman", "The Batman"),
]
ABOUT = ["Tell me about {}", "What is {}?", "how big is {}", "Write three facts about {}.", "Why is {} famous?"]
ABOUT += ["Hi, can you tell me where {} comes from?", "describe {} in one sentence, please", "{}"]


def swapped_directions() -> list[Pair]:
    return [
        (frame.format(one, other), changed)
        for frame, fillers, reverse in DIRECTIONS
        for one, other in itertools.permutations(fillers, 2)
        for changed in [frame.format(other, one), reverse.format(one, other)]
    ]


def swapped_roles() -> list[Pair]:
    return [
        (frame.format(one, other), changed)
        for frame, reverse in ROLES
        for one, other in itertools.permutations(PARTIES, 2)
        for changed in [frame.format(other, one), reverse.format(one, other)]
    ]


def near_names() -> list[Pair]:
    pairs = [*NEAR_NAMES, *((other, one) for one, other in NEAR_NAMES)]
    return [(frame.format(one), frame.format(other)) for frame in ABOUT for one, other in pairs]


def generated(count: int) -> dict[str, list[Pair]]:
    kinds = {"A swapped direction": swapped_directions, "Swapped roles": swapped_roles, "A near name": near_names}
    return {name: random.sample(pairs(), count) for name, pairs in kinds.items()}
