"""The recipes of the manual, as they are written there. The model is scripted."""

import os
import re
import subprocess
import sys

import pytest
from conftest import CHECKOUT, POINTSMAN

RECIPES = re.findall(r"```(\w+)\n(.*?)```", (CHECKOUT / "docs/recipes.md").read_text(), re.S)
RUNNERS = {"python": [sys.executable, "-c"], "js": ["node", "--input-type=module", "-e"]}


@pytest.mark.parametrize(
    ("language", "code"), [recipe for recipe in RECIPES if recipe[0] in RUNNERS], ids=["openai", "node", "langchain"]
)
def test_a_clients_recipe_gets_an_answer(serve, model, language, code):
    gateway = serve(CHECKOUT / "routes.yaml", BACKEND_URL=model(lambda request: "the answer").url)
    command = [*RUNNERS[language], code.replace("http://127.0.0.1:8080/v1", gateway.url)]
    assert (
        "the answer"
        in subprocess.run(command, cwd=os.environ["NODE_FOLDER"], capture_output=True, text=True, check=True).stdout
    )


def test_the_configs_are_valid(tmp_path):
    configs = [code for language, code in RECIPES if language == "yaml"]
    assert len(configs) == 2
    for config in configs:
        (tmp_path / "routes.yaml").write_text(config)
        subprocess.run(
            [POINTSMAN, "check"], cwd=tmp_path, env=os.environ | {"OPENAI_API_KEY": "k", "TEAM_KEY": "t"}, check=True
        )
