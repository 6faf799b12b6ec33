"""A real, tiny model as the judge. This shows that its verdicts can be read, and not that they are right."""

from conftest import EXAMPLES


def test_a_real_judges_verdicts_name_real_routes(serve, ollama):
    folder = EXAMPLES / "customer-assistant"
    config = (folder / "routes.yaml").read_text().replace("plan: true", "plan: false")
    judge = {"JUDGE_URL": ollama["BACKEND_URL"], "JUDGE_MODEL": ollama["BACKEND_MODEL"], "JUDGE_TIMEOUT": "5m"}
    gateway = serve(config.replace("guide/", str(folder / "guide")), **judge, JUDGE_WHEN="always")
    for text in ["my tooth aches", "what will I spend in a year?"]:
        decision = gateway.decide(text)
        assert decision["route"] in {"pricing", "calculator", "providers", "cover", "chat"} and "reasoning" in decision
    assert gateway.metric("judge_calls_total", 'outcome="ok"') == 2
