"""Each kind of operation on a real S3 store fails or is late in turn, under `serve` and under each command."""

import itertools
import json
import os
import random
import shutil
import subprocess
import urllib.error
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import lancedb
import pytest
from conftest import CHECKOUT, POINTSMAN, Gateway, user
from faulty_link import FAULTS, Link

STORE = "s3://bucket/prefix"
FIXTURE = CHECKOUT / "tests/fixtures/store-1-traffic"
RED, ADMIN = {"authorization": "Bearer red-key"}, {"authorization": "Bearer sesame"}
# The runs mostly wait.
AT_ONCE = 6


class Site:
    """The last release's store, with rows in every table, and its config."""

    def __init__(self, s3, backend, folder):
        self.s3, self.folder, self.config = s3, folder, folder / "routes.yaml"
        self.variables = {"MODEL_URL": backend.url}
        self.numbers = itertools.count()
        shutil.copytree(FIXTURE, folder)
        for file in filter(os.path.isfile, (folder / "store").rglob("*")):
            assert s3.put(f"/bucket/prefix/{file.relative_to(folder / 'store')}", "-T", file)
        self.at_first = self.rows()
        assert len(self.at_first) == 11 and all(self.at_first.values())

    def rows(self):
        options = {name.lower(): value for name, value in self.s3.environment.items()}
        store = lancedb.connect(STORE, storage_options=options)
        return {name: store.open_table(name).to_arrow().to_pylist() for name in store.list_tables().tables}

    def rows_if_none_is_lost(self):
        now = self.rows()
        # That table is the gateway's own note of what it may remove one day.
        for table in self.at_first.keys() - {"unused"}:
            assert Counter(map(repr, self.at_first[table])) <= Counter(map(repr, now[table])), table
        return now

    def run(self, link, *arguments):
        command = [POINTSMAN, *arguments, "--store", STORE]
        environment = os.environ | self.variables | link.environment
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True, timeout=600)
        assert done.returncode in (0, 1) and "panicked" not in done.stderr, done.stderr
        assert "damaged" not in done.stdout + done.stderr, (arguments, done.stderr)
        return done

    def launch(self, link):
        return Gateway(self.folder / f"{next(self.numbers)}", self.config, self.variables | link.environment, STORE)


@pytest.fixture
def site(s3, model, tmp_path):
    return Site(s3, model(lambda _: "Noted."), tmp_path / "site")


def in_turn(kinds, attempt, seed):
    """The faults go round for each operation, so that it meets all of them on some table."""
    faults = itertools.islice(itertools.cycle(FAULTS), seed, None)
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return list(pool.map(attempt, sorted(kinds), faults))


def traffic(gateway, name):
    """Returns what the gateway accepted, as a table and a text that one of its rows must have."""

    def accepted(path, body, headers):
        try:
            return json.loads(gateway.fetch(path, body, headers))
        except urllib.error.HTTPError as refusal:
            assert refusal.code in (500, 503), refusal.read()

    own = RED | {"x-request-id": name}
    response = accepted("/v1/responses", {"input": f"please choose {name}"}, own)
    promised = [("ledger", name), ("recordings", name), ("responses", response["id"])] if response else []
    if response and accepted("/v1/feedback", {"request_id": name, "score": 1}, RED):
        promised.append(("feedback", name))
    if accepted("/admin/examples", {"text": f"play {name}", "route": "music"}, ADMIN):
        promised.append(("examples", f"play {name}"))
    return promised


def test_serve_loses_no_row_whichever_operation_fails(site):
    def attempt(kind, fault):
        # More than the library's own tries, twice over. A store that stays down can keep nothing new.
        left = {"start": 8, "run": 8}
        phase = "start"

        def spoil(own):
            left[phase] -= own == kind
            return fault if own == kind and left[phase] >= 0 else None

        with Link(site.s3, spoil) as link:
            gateway = site.launch(link)
            while not gateway.has_started():
                assert gateway.process.returncode == 1 and "the store" in gateway.log_file.read_text()
                assert link.spoiled and "damaged" not in gateway.log_file.read_text()
                left["start"], gateway = 0, site.launch(link)
            try:
                phase = "run"
                promised = traffic(gateway.wait_until_ready(), f"{kind} {fault}".replace(" ", "-"))
            finally:
                gateway.stop()
        assert "damaged" not in gateway.log_file.read_text()
        return promised, link

    promised, clean = attempt(None, None)
    assert len(promised) == 5
    assert {operation for operation, _ in clean.kinds} >= {"LIST", "HEAD", "GET a range", "PUT"}
    outcomes = in_turn(clean.kinds, attempt, 0)
    assert sum(bool(link.spoiled) for _, link in outcomes) > 0.8 * len(outcomes)
    rows = site.rows_if_none_is_lost()
    promised += [each for own, _ in outcomes for each in own]
    counts = {(table, text): sum(text in row.values() for row in rows[table]) for table, text in promised}
    assert {promise: count for promise, count in counts.items() if count != 1} == {}


COMMANDS = [
    ["report", "--by", "key"],
    ["report", "--compare", "--grader", "large"],
    ["replay", "routes.yaml"],
    ["discover"],
    ["route", "what do otters eat?"],
    ["test"],
    ["eval", "cases.jsonl"],
    ["documents"],
    ["examples", "list"],
    ["examples", "export"],
    ["examples", "add", "--route", "music", "play number {}"],
    ["examples", "remove", "{example}"],
    ["forget", "--request", "doomed-{}"],
]


def test_no_command_loses_a_row_whichever_operation_fails(site):
    (site.folder / "cases.jsonl").write_text('{"text": "play some jazz", "route": "music"}\n')
    site.config.write_text(site.config.read_text() + "tests: [{text: play some blues, route: music}]\n")
    # The commands that erase get rows of their own.
    gateway = site.launch(site.s3).wait_until_ready()
    examples = []
    for number in range(80):
        gateway.fetch("/v1/responses", {"input": f"{number}"}, RED | {"x-request-id": f"doomed-{number}"})
        taught = gateway.fetch("/admin/examples", {"text": f"doomed {number}", "route": "music"}, ADMIN)
        examples.append(json.loads(taught)["id"])
    gateway.stop()

    for seed, command in enumerate(COMMANDS):
        numbers = itertools.count()

        def attempt(kind, fault, command=command, numbers=numbers):
            number = next(numbers)
            with Link(site.s3, lambda own: fault if own == kind else None) as link:
                return site.run(link, *(it.format(number, example=examples[number]) for it in command)), link

        done, clean = attempt(None, None)
        assert done.returncode == 0, done.stderr
        outcomes = in_turn(clean.kinds, attempt, seed)
        print(command, len(outcomes), sum(failed.returncode for failed, _ in outcomes))
        assert any(failed.returncode for failed, _ in outcomes) or not clean.kinds
        if command[0] in ["replay", "examples"] and command[1] in ["routes.yaml", "export"] or "--by" in command:
            # Half an answer must not pass for the whole.
            assert {each.stdout for each, _ in outcomes if each.returncode == 0} <= {done.stdout}
        site.rows_if_none_is_lost()


def test_a_report_over_a_slow_link_leaves_20_mb_of_responses_alone(site):
    gateway = site.launch(site.s3).wait_until_ready()
    text = random.Random(1).randbytes(5_000_000).hex()
    for piece in [text, text[::-1]]:
        gateway.fetch("/v1/responses", {"input": user(piece)}, RED)
    gateway.stop()
    site.at_first = site.rows()
    with Link(site.s3, lambda _: "a trickle") as link:
        assert json.loads(site.run(link, "report", "--json").stdout)["total"]["requests"] == 8
    assert len(site.rows_if_none_is_lost()["responses"]) > 2
