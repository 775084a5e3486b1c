"""The manual's links, its generated page and the JSON Schema."""

import json
import re

import jsonschema
import pytest
import yaml

from docs.make_reference import PAGE, reference
from tests.docs.examples import CONFIGS, PAGES, blocks, completed
from tsgen_flow.config.json_schema import config_schema


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(json.dumps(config_schema()))
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


def test_yaml_examples_fit_the_json_schema(validator):
    for page in PAGES:
        for text in blocks(page, "yaml"):
            validator.validate(completed(yaml.safe_load(text)))


def test_links_lead_somewhere():
    for page in PAGES:
        for path, _, anchor in (
            link.partition("#") for link in re.findall(r"\]\(([^):]+)\)", page.read_text())
        ):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                assert anchor in [
                    re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings
                ]


def test_the_reference_is_current():
    assert PAGE.read_text() == reference(), "run docs/make_reference.py"


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: path.name)
def test_example_configs_fit_the_json_schema(path, validator):
    assert list(validator.iter_errors(yaml.safe_load(path.read_text()))) == []


def test_the_json_schema_describes_keys_and_catches_mistakes(validator, cli):
    assert json.loads(cli.command("schema").stdout) == validator.schema
    for definition in validator.schema["$defs"].values():
        for key in definition.get("properties", {}).values():
            assert "description" in key or "$ref" in key["anyOf"][0]
    for options in ({"qos": 3}, {"topc": "a"}, {"schema": {"tbname": {"count": "many"}}}):
        step = {"uses": "mqtt/publish", "with": options}
        assert not validator.is_valid({"jobs": {"job": {"steps": [step]}}})
