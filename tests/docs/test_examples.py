"""Every example of the manual and of configs/ runs, and its rows arrive."""

import re
import shlex
from pathlib import Path

import pytest
import yaml

import tsgen_flow
from tests.docs.examples import CONFIGS, PAGES, blocks, completed
from tests.docs.stage import ENVIRONMENT, ROWS, TABLES, Stage
from tests.support import influxdb
from tests.support.cli import ROOT
from tests.support.ingest import stop, wait_until_subscribed
from tsgen_flow.cli.arguments import parse
from tsgen_flow.cli.common import plan_of
from tsgen_flow.config import loading
from tsgen_flow.planner import load_plan

NOT_RUN = {
    r"^docker compose ": "needs Docker; the test starts a server in its place",
    r"^pip install ": "needs a package index; scripts/check-install does it",
    r"^scripts/quickstart": "installs the project; the config that it runs is run here",
    r"^scripts/test": "is what runs these tests",
    r"^scripts/env python -m benchmarks": "takes minutes, and needs taosgen",
    r" --addresses ": "needs two hosts; test_clusters.py does the same on loopback",
}
SHOWN_OUTPUT = ("", "text", "json")


@pytest.fixture
def stage(request, cli, monkeypatch):
    monkeypatch.chdir(cli.folder)
    for path in [*PAGES, *CONFIGS]:
        for name in re.findall(r"\$\{(\w+)", path.read_text()):
            monkeypatch.delenv(name, raising=False)
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    return Stage(request)


def examples(language):
    for page in PAGES:
        for number, text in enumerate(blocks(page, language), 1):
            # Tests of the real Kafka broker share one.
            marks = [pytest.mark.xdist_group("kafka")] * ("sasl." in text)
            yield pytest.param(page, text, id=f"{page.name}-{number}", marks=marks)


def run_config(stage, cli, capfd, path):
    settings = stage.settings(path)
    plan = load_plan(path, settings)
    if any(step.broker for step in plan.steps):
        return run_command(stage, cli, ["-c", str(path)])
    stage.admit(plan)
    summary = tsgen_flow.run(path, set=settings, processes=1).to_dict()
    return stage.assert_delivered(plan, summary["steps"], capfd.readouterr().out)


def run_command(stage, cli, words):
    """Returns what it printed."""
    arguments = parse(words)
    if arguments.command not in ("init", "schema"):
        words = [
            *words,
            *(f"--set={s}" for s in stage.settings(arguments.config_file, arguments.set)),
        ]
        stage.admit(plan := plan_of(parse(words)))
    if arguments.command != "run":
        result = cli.python("-m", "tsgen_flow", *words).wait()
        assert result.status == 0, result.stderr
        return result.stdout
    summary = Path(arguments.summary or ".summary.json")
    started = cli.python("-m", "tsgen_flow", *words, "--summary", summary, summary=summary)
    if plan.steps[-1].broker:
        wait_until_subscribed(started)
        stage.feed(plan.steps[-1])
        result = stop(started)
    else:
        result = started.wait()
        assert result.status == 0, result.stderr
    stage.assert_delivered(plan, result.summary["steps"], result.stdout)
    return result.stdout


def run_under_bytewax(stage, cli, page, words):
    """Its config.yaml is the page's first example."""
    path = cli.write(blocks(page, "yaml")[0])
    document = loading.from_file(path)
    for setting in stage.settings(path):
        loading.assign(document, setting)
    stage.admit(plan := load_plan(cli.write(document.data)))
    result = cli.python(*words).wait()
    assert result.status == 0, result.stderr
    assert stage.held(plan.steps[-1]) == TABLES * ROWS
    stage.drop_database(plan.steps[-1])


@pytest.mark.parametrize(("page", "text"), list(examples("yaml")))
def test_yaml(stage, cli, capfd, page, text):
    if "jobs" not in (config := yaml.safe_load(text)):
        text += yaml.safe_dump({"jobs": completed(config)["jobs"]})
    run_config(stage, cli, capfd, cli.write(text))


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.name)
def test_configs(stage, cli, capfd, monkeypatch, path):
    if path.name == "replayed.yaml":
        monkeypatch.setenv("INPUT_DATA_PATH", "traffic/*.txt")
    run_config(stage, cli, capfd, path.relative_to(ROOT))


@pytest.mark.parametrize(("page", "text"), list(examples("sh")))
def test_shell(stage, cli, monkeypatch, page, text):
    for command in re.split(r"\n| && ", text.strip()):
        if any(re.search(pattern, command) for pattern in NOT_RUN):
            continue
        command, _, output = command.partition(" > ")
        words = shlex.split(command, comments=True)
        with monkeypatch.context() as environment:
            while "=" in words[0]:
                name, value = words.pop(0).split("=", 1)
                environment.setenv(name, influxdb.TOKEN if value == "..." else value)
            if words[:3] == ["python", "-m", "bytewax.run"]:
                run_under_bytewax(stage, cli, page, words[1:])
                continue
            assert words[0] == "tsgen-flow", "teach this test the command, or add it to NOT_RUN"
            printed = run_command(stage, cli, words[1:])
        if output:
            Path(output).write_text(printed)


def test_python(tmp_path, monkeypatch, adapter):
    adapter.query("CREATE DATABASE plant KEEP 36500")
    adapter.query("CREATE STABLE plant.pumps (ts TIMESTAMP, bar FLOAT) TAGS (site INT)")
    monkeypatch.chdir(tmp_path)
    # The last two beat the address in any config.
    variables = {"DSN": adapter.dsn("plant"), "TAOS_HOST": adapter.host, "TAOS_PORT": adapter.port}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    names = {}
    for page in PAGES:
        for code in blocks(page, "python"):
            exec(code, names)
    assert adapter.query("SELECT tbname, bar, site FROM plant.pumps") == [("p1", 2.5, 7)]


def test_no_code_block_escapes():
    for page in PAGES:
        openings = re.findall(r"^[ >]*(?:```|~~~).*", page.read_text(), re.M)[::2]
        known = {f"```{language}" for language in ("yaml", "sh", "python", *SHOWN_OUTPUT)}
        assert set(openings) <= known, page.name


def test_no_file_of_configs_escapes():
    """`test_configs` runs each .yaml. Any other file must be read by one of them."""
    texts = "".join(path.read_text() for path in CONFIGS)
    read = {ROOT / "configs" / name for name in re.findall(r"^ +file_path: (\S+)", texts, re.M)}
    files = {path for path in (ROOT / "configs").rglob("*") if path.is_file()}
    assert files - {*CONFIGS} - read == set()


def test_each_excuse_is_still_needed():
    lines = [line for page in PAGES for text in blocks(page, "sh") for line in text.splitlines()]
    assert [each for each in NOT_RUN if not any(re.search(each, line) for line in lines)] == []


def test_an_address_that_was_not_redirected_is_refused(stage, cli, scripted_broker):
    step = {"uses": "mqtt/publish", "with": {"mqtt": scripted_broker.block}}
    path = cli.write({"jobs": {"job": {"steps": [step]}}})
    with pytest.raises(AssertionError, match="leaves the stage"):
        stage.admit(load_plan(path, stage.settings(path)))
