"""The loop, over HTTP in both protocols, against a scripted server."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest

from inquest.faults import Fault
from inquest.llm import create
from inquest.llm.brief import Refusal
from inquest.resource.diagnosis import ModelUse
from inquest.resource.hypothesis import Hypothesis
from inquest.settings import Settings
from tests.llm.incidents import brief, incident
from tests.llm.scripted import DRIP, HANG, KEY, Error, schema_of, sql, submit

FAILING = "select service, count(*) n from spans where error and kind = 'server' and time > onset() group by 1"


def run(model, script, given=None, **settings):
    model.script = script
    investigator = create(model.settings(**settings))
    return [hypothesis.name for hypothesis in investigator.propose(given or brief())], investigator.use


def offered(request):
    if schema := schema_of(request):
        return [choice["properties"]["action"]["enum"][0] for choice in schema["properties"]["call"]["anyOf"]]
    return [tool.get("function", tool)["name"] for tool in request["tools"]]


@pytest.mark.parametrize("driver", ["tools", "json"])
def test_the_model_looks_and_submits(model, driver):
    script = [sql(FAILING), ("runbook", {"search": "errors"}), submit("payment")]
    names, use = run(model, script, driver=driver)
    assert names == ["payment"]
    assert "payment\t" in model.last_result(1)
    assert "Runbook errors" in model.last_result(2)
    assert (use.calls, use.output_tokens, use.stopped) == (3, 60, None)
    assert use.input_tokens > 1000
    assert use.queries == [FAILING, "runbook search=errors"]
    assert bool(schema_of(model.requests[0])) == (driver == "json")


def test_one_shot_is_one_call_with_nothing_to_look_with(model):
    model.script = [submit("payment")]
    investigator = create(model.settings(mode="oneshot"))
    [first] = investigator.propose(brief())
    assert first.proposed_by == f"{model.protocol}:scripted"
    assert investigator.propose(brief(failed=(Refusal(first, "a rule"),))) == []
    assert [offered(request) for request in model.requests] == [["submit"]]


def test_after_a_failed_test_the_conversation_goes_on(model):
    model.script = [sql("select 'remembered'"), submit("checkout"), submit("payment")]
    investigator = create(model.settings())
    [first] = investigator.propose(brief())
    [second] = investigator.propose(brief(failed=(Refusal(first, "a rule"),)))
    assert second.name == "payment"
    assert "remembered" in json.dumps(model.requests[-1])
    assert model.last_result().endswith("Not confirmed by the verifier:\ncheckout Errors: errors rises. Failed: a rule")


def test_leads_and_runbooks_can_be_withheld(model):
    given = brief(leads=(Hypothesis(name="the-lead", fault=Fault.ERRORS),))
    run(model, [("abstain", {})], given)
    run(model, [("abstain", {})], given, leads=False, runbooks=False)
    assert ["the-lead" in json.dumps(request) for request in model.requests] == [True, False]
    assert ["runbook" in offered(request) for request in model.requests] == [True, False]


def test_promql_is_offered_only_where_it_can_run(model):
    for promql in (True, False):
        run(model, [("abstain", {})], brief(promql=promql))
    assert ["promql" in offered(request) for request in model.requests] == [True, False]


def test_a_mistake_is_explained_so_that_the_model_can_mend_it(model):
    script = [submit("payment", signal="mood"), sql("select nonsense from logs"), ("rm", {}), submit("payment")]
    names, _ = run(model, script)
    assert names == ["payment"]
    assert "signal: Input should be 'share'" in model.last_result(1)
    assert "nonsense" in model.last_result(2)
    assert "The actions are sql, signals, fetch" in model.last_result(3)


def test_a_call_repeated_for_ever_ends_the_loop(model):
    names, use = run(model, [sql("select 1")])
    assert (names, use.calls, use.queries) == ([], 4, ["select 1"])
    assert "repeated" in use.stopped
    assert offered(model.requests[-1]) == ["submit", "abstain"]


@pytest.mark.parametrize(
    "failure", ['<tool_call>{"name": "sql", "arguments": {}}</tool_call>', Error(400, "does not support tools")]
)
def test_without_working_tool_calls_it_is_driven_by_json(model, failure):
    names, _ = run(model, [failure, sql(FAILING), submit("payment")])
    assert names == ["payment"]
    assert [bool(schema_of(request)) for request in model.requests] == [False, True, True]


@pytest.mark.parametrize("prose", ["It is payment.", "", '{"call": 3}'])
def test_a_model_that_only_talks_is_given_up_on(model, prose):
    names, use = run(model, [prose])
    assert (names, use.calls) == ([], 4)
    assert "no valid call" in use.stopped


@pytest.mark.parametrize("reply", [HANG, DRIP], ids=["hangs", "drips"])
def test_a_server_that_never_finishes_is_left_at_the_deadline(model, reply):
    names, use = run(model, [reply], timeout=1)
    assert names == []
    assert use.calls <= 1  # On a very busy machine, the time is up before the request.
    assert "model.timeout" in use.stopped


@pytest.mark.parametrize(("status", "requests"), [(401, 1), (429, 3), (500, 3)])
def test_retries_are_bounded_and_the_reason_is_kept_without_the_key(model, status, requests):
    model.script = [Error(status, f"refused {KEY}")]
    investigator = create(model.settings())
    assert investigator.propose(brief()) == investigator.propose(brief()) == []
    assert len(model.requests) == investigator.use.calls == requests
    assert str(status) in investigator.use.stopped
    assert KEY not in investigator.use.stopped
    assert investigator.use.input_tokens == 0


def test_a_passing_failure_is_retried(model):
    assert run(model, [Error(429), submit("payment")])[0] == ["payment"]


def test_a_server_that_is_down_costs_no_tokens(model):
    model.close()
    names, use = run(model, [])
    assert (names, use.calls, use.input_tokens) == ([], 3, 0)
    assert "Connection" in use.stopped


@pytest.mark.parametrize("told", [True, False])
def test_the_prompt_is_made_to_fit_a_context_of_8000(model, told):
    model.context = 8000
    script = [*(sql(f"select {n}, body from objects") for n in range(5)), submit("payment")]
    given = brief(observations=tuple(f"service-{n}: latency rose from 0.01 to 0.5" for n in range(5000)))
    names, _ = run(model, script, given, **({"context_tokens": 8000} if told else {}))
    assert names == ["payment"]
    assert model.refused == (0 if told else 1)
    assert "Earlier steps were cut" in json.dumps(model.requests[-1])


def test_a_context_that_nothing_fits_is_named(model):
    model.context = 500
    names, use = run(model, [submit("payment")])
    assert names == []
    assert "model.context_tokens" in use.stopped


def test_the_last_call_may_only_answer(model):
    names, use = run(model, [sql("select 1"), sql("select 2"), sql("select 3")], max_calls=3)
    assert (names, use.calls) == ([], 3)
    assert [len(offered(request)) for request in model.requests] == [7, 7, 2]
    assert "model.max_calls" in use.stopped


def test_tokens_of_a_run_stay_within_the_limit(model):
    _, use = run(model, [sql(f"select {n}") for n in range(12)], max_tokens=12_000)
    assert 6000 < use.input_tokens + use.output_tokens <= 12_000
    assert [len(offered(model.requests[at])) for at in (0, -1)] == [7, 2]
    use = run(model, [submit("payment")], max_tokens=1000)[1]
    assert use.calls == 0
    assert "model.max_tokens" in use.stopped


def test_a_resumed_run_keeps_what_it_has_spent(model):
    investigator = create(model.settings())
    investigator.use = ModelUse(name=investigator.use.name, calls=12)
    assert investigator.propose(brief()) == model.requests == []


def test_the_days_tokens_are_shared_by_runs(model):
    uses = [run(model, [submit("payment")], daily_tokens=8000)[1] for _ in range(8)]
    assert 3000 < sum(use.input_tokens + use.output_tokens for use in uses) <= 8000
    assert (uses[0].stopped, uses[-1].calls) == (None, 0)
    assert "model.daily_tokens" in uses[-1].stopped


def test_nothing_is_spent_that_cannot_be_counted(model, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "file"))
    _, use = run(model, [submit("payment")])
    assert model.requests == []
    assert "cannot be counted" in use.stopped


def test_what_the_model_writes_is_redacted_and_clipped(model):
    secret = "password=hunter2hunter2"
    model.script = [
        sql(f"select '{secret}' -- {'x' * 10_000}"),
        submit("payment", statement=f"{secret} \ud800" + "y" * 5000, evidence=[secret], detail=secret),
    ]
    investigator = create(model.settings())
    [hypothesis] = investigator.propose(brief())
    written = hypothesis.model_dump_json() + investigator.use.model_dump_json()
    assert "hunter2" not in written
    assert len(written) < 6000


def test_a_secret_in_the_symptom_stays_out_of_the_prompt(model):
    given = brief()
    run(model, [("abstain", {})], replace(given, spec=given.spec.model_copy(update={"symptom": "token=abc123xyz"})))
    assert "Symptom" in model.heard
    assert "abc123xyz" not in model.heard


def test_a_provider_that_is_not_installed_is_named():
    investigator = create(Settings(model={"name": "cohere:command"}))
    assert investigator.propose(brief()) == []
    assert "langchain-cohere" in investigator.use.stopped


def test_a_name_needs_its_provider():
    with pytest.raises(ValueError, match="provider:model"):
        Settings(model={"name": "some-model"})


def replay(folder, code="", **environment):
    program = "import sys; from inquest.cli.running import replay; from inquest.settings import load; import pathlib\n"
    program += f"status = replay(pathlib.Path({str(folder)!r}), load()).status\n{code}"
    done = subprocess.run([sys.executable, "-c", program], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_no_model_library_is_loaded_when_no_model_is_set(tmp_path):
    incident()[0].save(tmp_path / "incident")
    loaded = replay(tmp_path / "incident", "print(status.phase, *sys.modules)")
    assert loaded[0] == "Confirmed"
    assert not {"openai", "anthropic", "langchain", "langchain_openai", "langchain_anthropic"} & set(loaded)


@pytest.mark.parametrize("model", ["openai"], indirect=True)
def test_a_stray_variable_does_not_turn_langsmith_on(model, tmp_path):
    incident()[0].save(tmp_path / "incident")
    replay(
        tmp_path / "incident",
        "from langchain_core.tracers.langchain import wait_for_all_tracers; wait_for_all_tracers()",
        LANGSMITH_TRACING="true",
        LANGSMITH_ENDPOINT=model.url,
        LANGSMITH_API_KEY="unused",
        INQUEST_MODEL__NAME="openai:scripted",
        INQUEST_MODEL__BASE_URL=model.base_url,
        INQUEST_MODEL__ALWAYS="true",
    )
    assert model.paths == ["/v1/chat/completions"]
