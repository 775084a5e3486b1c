"""The pages of the manual, their code blocks, and the files of configs/."""

import re

from tests.support.cli import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CONFIGS = sorted((ROOT / "configs").rglob("*.yaml"))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def completed(config):
    """A fragment without jobs gets a step that writes to the server it describes, or to a file."""
    actions = {"mqtt": "mqtt/publish", "kafka": "kafka/produce", "influxdb": "influxdb/write"}
    steps = [{"uses": uses} for block, uses in actions.items() if block in config]
    to_file = {"uses": "file/write", "with": {"path": "out.jsonl"}}
    return {"jobs": {"job": {"steps": steps or [to_file]}}} | config
