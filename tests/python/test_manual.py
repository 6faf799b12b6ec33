"""The manual, held against the binary and the source."""

import os
import re
import subprocess
import tomllib
from pathlib import Path

import pytest
from conftest import CHECKOUT, POINTSMAN, eventually, free_port

DOCS = CHECKOUT / "docs"
PAGES = [CHECKOUT / "README.md", *sorted(DOCS.glob("*.md"))]
WITHOUT_A_CONFIG = {"benchmarks", "developing", "glossary", "install", "life-of-a-request", "troubleshooting"}
TOPICS = [page for page in PAGES if page.stem not in WITHOUT_A_CONFIG]


def blocks_of(page):
    return re.findall(r"(?s)```(\w+)\n(.*?)```", page.read_text())


@pytest.fixture
def pull():
    """Stands in for Ollama's library, which tests do not reach: each name becomes a copy of the tests' model."""
    names, environment = [], os.environ | {"OLLAMA_HOST": os.environ["OLLAMA_URL"]}

    def copy(name):
        names.append(name)
        subprocess.run(["ollama", "cp", os.environ["OLLAMA_MODEL"], name], env=environment, check=True)

    yield copy
    subprocess.run(["ollama", "rm", *names], env=environment, check=True)


def test_the_tutorial_works_as_it_is_written(tmp_path, spawn, pull):
    address, folder, ollama = f"127.0.0.1:{free_port()}", tmp_path / "first", os.environ["OLLAMA_URL"]
    folder.mkdir()
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_API_KEY")} | {
        "PATH": f"{Path(POINTSMAN).parent}:{os.environ['PATH']}",
        "POINTSMAN_LISTEN": address,
        "OLLAMA_HOST": ollama,
    }
    functions, printed, checked = "", "", 0
    for language, code in blocks_of(DOCS / "tutorial.md"):
        code = code.replace("127.0.0.1:8080", address)
        if language == "yaml":
            (folder / "routes.yaml").write_text(code.replace("provider: ollama", f"provider: ollama, url: {ollama}/v1"))
        elif language == "text":
            # Figures differ with the model.
            for line in set(code.splitlines()) - {"", "..."}:
                pattern = r"\s+".join(r"\S+" if re.search(r"\d", word) else re.escape(word) for word in line.split())
                assert re.search(pattern, printed), f"{line!r} is not in:\n{printed}"
            checked += 1
        elif code == "pointsman serve\n":
            output = spawn("pointsman", "serve", cwd=folder, env=environment).output
            eventually(lambda output=output: "Try:" in output.read_text(), "it starts", 600)
        else:
            for name in re.findall(r"(?m)^ollama pull (.*)", code):
                pull(name)
            script = functions + re.sub(r"(?m)^ollama pull .*", "", code)
            functions += "".join(re.findall(r"(?ms)^\w+\(\) {.*?^}\n", code))
            done = subprocess.run(["bash", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
            printed = done.stdout
    assert checked == 4 and printed.count("HTTP/1.1 200") == 3


@pytest.mark.parametrize("page", TOPICS, ids=lambda page: page.stem)
def test_a_topic_has_a_whole_config_before_any_table(page, tmp_path):
    opening = re.split(r"(?m)^\|", page.read_text())[0]
    config = re.search(r"(?s)```yaml\n(.*?)```", opening)[1]
    (tmp_path / "routes.yaml").write_text(config)
    (tmp_path / "outcomes.jsonl").write_text('{"text": "hi", "scores": {"small": 1, "large": 1}}\n')
    if "cert.pem" in config:
        certificate = "req -x509 -nodes -newkey rsa:2048 -subj /CN=a -keyout key.pem -out cert.pem"
        subprocess.run(["openssl", *certificate.split()], cwd=tmp_path, check=True, capture_output=True)
    variables = {name: name for name in ["OPENAI_API_KEY", "ANTHROPIC_API_KEY", *re.findall(r"\${(\w+)}", config)]}
    subprocess.run([POINTSMAN, "check"], cwd=tmp_path, env=variables, check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings], (path, anchor)


def test_the_life_of_a_request_names_ten_files_and_their_functions():
    steps = re.findall(r"\| `(src/\S+)` \| `(\w+)` \|", (DOCS / "life-of-a-request.md").read_text())
    assert 0 < len(steps) <= 10
    for file, function in steps:
        assert f"fn {function}(" in (CHECKOUT / file).read_text(), file


def test_the_crates_import_only_what_the_manual_allows():
    rows = re.findall(r"(?m)^\| `(\w+)` \| [^|]+ \|([^|]*)\|$", (DOCS / "developing.md").read_text())
    allowed = {}
    for crate, named in rows:
        allowed[crate] = {it for name in re.findall(r"`(\w+)`", named) for it in {name} | allowed[name]}
    manifests = {path.parent.name: path for path in CHECKOUT.glob("src/*/Cargo.toml")} | {
        "cli": CHECKOUT / "Cargo.toml"
    }
    del manifests["no-pdf-inspector"]
    assert allowed.keys() == manifests.keys()
    for crate, manifest in manifests.items():
        names = tomllib.loads(manifest.read_text()).get("dependencies", {})
        imported = {name.removeprefix("pointsman-") for name in names if name.startswith("pointsman-")}
        assert imported <= allowed[crate], crate


@pytest.mark.parametrize("library", ["lancedb", "lance-core", "arrow-array"])
def test_only_the_store_and_the_binary_depend_on_lancedb(library):
    command = ["cargo", "tree", "--locked", "--workspace", "--prefix", "none", "--invert", library]
    tree = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True, check=True).stdout
    assert set(re.findall(r"(?m)^pointsman\S*", tree)) == {"pointsman", "pointsman-store"}


def test_the_files_that_the_developers_pages_name_exist():
    for page in ["developing.md", "life-of-a-request.md"]:
        for path in re.findall(r"`(src/[\w./]+)`", (DOCS / page).read_text()):
            assert (CHECKOUT / path).exists(), path
