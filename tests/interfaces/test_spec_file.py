from pathlib import Path

import pytest
from support import refused

from trustsql.interfaces.spec_file import read_yaml

SPEC = "plan: true\ngroups:\n  values: [NO, Yes, 00123, 12:30, 10_000, 0.5, 'é\xa0b']\n"


@pytest.mark.parametrize(
    "content",
    [
        SPEC.encode(),
        SPEC.replace("\n", "\r\n").encode("utf-16"),
        SPEC.replace(" ", "\xa0").encode("utf-8-sig"),
    ],
)
def test_values_are_what_their_author_meant(content):
    Path("spec.yml").write_bytes(content)
    values = ["NO", "Yes", "00123", "12:30", 10_000, 0.5, "é\xa0b"]
    assert read_yaml("spec.yml") == {"plan": True, "groups": {"values": values}}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"checks:\n  a: x > 0\n  a: y > 0\n", "'a' is given twice\n.*line 3"),
        (SPEC.encode("cp1252"), "Save it as UTF-8"),
        (b"day: 2024-02-30", "not plain, valid YAML"),
        (b"[" * 600, "nested too deeply"),
    ],
    ids=["twice", "encoding", "date", "depth"],
)
def test_what_would_be_misread_is_refused(content, message):
    Path("spec.yml").write_bytes(content)
    with refused("malformed_file", message):
        read_yaml("spec.yml")
