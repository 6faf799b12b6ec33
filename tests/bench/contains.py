"""What `contains` finds of generated values, how often it fires on prompts and on source files, and its speed."""

import os
import random
import re
import statistics
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path

import phonenumbers
from faker import Faker
from harness import Gateway, print_header, print_row, read_lines, serving, write_config
from named_secrets import named_secret

KINDS = ["email", "phone", "card", "iban", "ssn", "ip", "secret"]
EACH = 1000
LOCALES = ["en_US", "en_GB", "de_DE", "fr_FR", "es_ES", "it_IT", "nl_NL", "pl_PL"]
REGIONS = ["US", "CA", "GB", "DE", "FR", "ES", "IT", "NL", "IN", "CN", "JP", "KR", "BR", "MX", "RU", "AU", "PL", "NG"]
# No frame names the kind of value.
FRAMES = ["{}", "Mine is {}.", "Please use {} from now on", '{{"value": "{}"}}', "Meine ist {}, danke", "a,{},b"]
LINE_FRAMES = ["{}", "Why does this fail?\n{}\nThanks", "```\n{}\n```"]
SOURCE_FILES, SEED = 200, 2
AUTHORS_LINE = re.compile(r"(?im)^.*(?:(?:author|copyright|maintainer).*\w@\w|\w <[\w.+-]+@[\w.-]+>).*$")
MEGABYTES = 8
HARD = {
    "A log": "2024-03-15 10:30:00.123 INFO id=1710498600 took 42 ms size=10482\n",
    "Groups of digits": "123 ",
    "Near emails": "a@",
    "Near keys": "sk-",
}


def grouped(text: str, sizes: list[int]) -> str:
    starts = [sum(sizes[:count]) for count in range(len(sizes))]
    groups = [text[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]
    return random.choice(["", " ", "-"]).join(filter(None, groups))


def card(fake: Faker) -> str:
    number = fake.credit_card_number(random.choice(["visa", "mastercard", "amex", "discover", "diners", "jcb"]))
    return grouped(number, [4, 6, 5] if len(number) in (14, 15) else [4] * 5)


def phone() -> str:
    region, kind = random.choice(REGIONS), random.choice([0, 1])
    number = phonenumbers.example_number_for_type(region, kind)
    assert number and number.national_number
    number.national_number += random.randrange(10_000) - number.national_number % 10_000
    written = phonenumbers.format_number(number, random.choice([0, 1, 2]))
    return written.replace(" ", random.choice([" ", " ", "-"])) if phonenumbers.is_valid_number(number) else phone()


def generators() -> list[tuple[str, str, Callable[[], str]]]:
    Faker.seed(1)
    random.seed(1)
    fakes = [Faker(locale) for locale in LOCALES]
    return [
        ("email", "Emails", lambda: random.choice(fakes).email(safe=False)),
        ("card", "Cards", lambda: card(fakes[0])),
        ("iban", "IBANs", lambda: grouped(random.choice(fakes[1:]).iban(), [4] * 9)),
        ("ssn", "SSNs, with hyphens or spaces", lambda: fakes[0].ssn().replace("-", random.choice("- "))),
        ("phone", f"Valid phone numbers of {len(REGIONS)} countries, in three formats", phone),
        ("phone", "Faker's US phone numbers, many of them not valid", fakes[0].phone_number),
        ("ip", "IP addresses", lambda: random.choice([fakes[0].ipv4_public, fakes[0].ipv6])()),
        ("secret", "Random secrets under ordinary variable names", named_secret),
    ]


def source_files() -> dict[str, list[Path]]:
    """Samples of what the build and the tests have installed: files that nobody wrote for this benchmark."""
    crates = Path(os.environ.get("CARGO_HOME", Path.home() / ".cargo"), "registry/src")
    places = {
        "Rust": (crates, "*.rs"),
        "Python": (Path(sysconfig.get_path("purelib")), "*.py"),
        "JavaScript": (Path(os.environ["NODE_FOLDER"]), "*.js"),
    }
    samples = {}
    for language, (folder, pattern) in places.items():
        files = sorted(
            file for file in folder.rglob(pattern) if file.is_file() and 1000 < file.stat().st_size < 100_000
        )
        samples[language] = random.Random(SEED).sample(files, SOURCE_FILES)
    return samples


def print_alarms_on_source_files(gateway: Gateway) -> None:
    """An author's address is a true find. Each other alarm is named, so that it can be read."""
    print_header("Source files", "Count", "Alarms", "Without authors' lines")
    others = []
    for language, files in source_files().items():
        texts = {file: file.read_text(errors="replace") for file in files}
        alarms = [file for file, text in texts.items() if gateway.decide(text)["route"] == "found"]
        decisions = {file: gateway.decide(AUTHORS_LINE.sub("", texts[file])) for file in alarms}
        own = [f"{file}: {it['reason']}" for file, it in decisions.items() if it["route"] == "found"]
        print_row(language, len(files), len(alarms), len(own))
        others += own
    print("", *others, "", sep="\n")


def config(kinds: list[str]) -> Path:
    when = {"contains": kinds} if kinds else {"has_images": True}
    routes = [{"name": "clean", "reply": "-"}, {"name": "found", "reply": "-", "when": when}]
    return write_config({"routing": {"default": "clean"}, "routes": routes})


def rate(gateway: Gateway, turns: list[str], megabytes: int) -> float:
    """By the gateway's own time for deciding, which includes taking the text out of its JSON."""
    size = sum(len(text.encode()) for text in turns)
    copies = megabytes * 10**6 // size
    messages = [{"role": "user", "content": text} for text in turns * copies]
    times = []
    for _ in range(7):
        before = gateway.metric("routing_duration_seconds_sum")
        assert "route/clean" in gateway.fetch("/v1/chat/completions", {"messages": messages})
        times.append(gateway.metric("routing_duration_seconds_sum") - before)
    return size * copies / 1e6 / statistics.median(times)


def main(suites: Path) -> None:
    print_header("Generated", "Found (%)")
    for kind, name, generate in generators():
        with serving(config([kind])) as gateway:
            frames = LINE_FRAMES if kind == "secret" else FRAMES
            found = [gateway.decide(random.choice(frames).format(generate()))["route"] == "found" for _ in range(EACH)]
        print_row(name, f"{100 * statistics.mean(found):.1f}")
    prompts = [case["text"] for case in read_lines(suites / "prompts/cases.jsonl")]
    with serving(config(KINDS)) as gateway:
        clean = [text for text in prompts if gateway.decide(text)["route"] == "clean"]
        print(f"\nAll kinds together fire on {len(prompts) - len(clean)} of {len(prompts)} prompts.\n")
        print_alarms_on_source_files(gateway)
        print_header("Text", f"MB/s at {MEGABYTES} MB", "at an eighth of that")
        fours = ["\n\n".join(clean[start : start + 4]) for start in range(0, len(clean), 4)]
        texts = {"The other prompts, four to a turn": fours} | {name: [piece * 10_000] for name, piece in HARD.items()}
        for name, turns in texts.items():
            print_row(name, *(f"{rate(gateway, turns, size):.0f}" for size in (MEGABYTES, MEGABYTES // 8)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
