"""Reads a YAML spec, without YAML's surprising conversions of text to numbers and Booleans."""

import os
import re
from pathlib import Path
from typing import Any

import webencodings
import yaml

from trustsql.errors import TrustError

# YAML 1.1 would make false of the country NO, 83 of the key 00123, and 750 of 12:30.
_MEANT_AS_TEXT = re.compile(r"(?i)yes|no|on|off|0\d+|[\d:]+:\d+")
# Text that was copied from a page has no-break spaces, which YAML takes for letters.
_QUOTED_OR_NO_BREAK = re.compile(r"""('[^'\n]*'|"[^"\n]*")|\xa0""")

_MOST_VALUES = 100_000


class _Loader(yaml.SafeLoader):
    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        if kind is yaml.ScalarNode and _MEANT_AS_TEXT.fullmatch(value):
            return self.DEFAULT_SCALAR_TAG
        return super().resolve(kind, value, implicit)

    def compose_document(self) -> Any:
        """Refuse aliases that are circular, or that expand to too many values."""
        document = super().compose_document()
        waiting = [document]
        for _ in range(_MOST_VALUES):
            if not waiting:
                return document
            node = waiting.pop()
            if isinstance(node, yaml.CollectionNode):
                is_mapping = isinstance(node, yaml.MappingNode)
                waiting += [value for _, value in node.value] if is_mapping else node.value
        raise yaml.YAMLError(f"it stands for more than {_MOST_VALUES:,} values")

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """Refuse a key that is given twice, since YAML would silently keep only the second."""
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"'{key.value}' is given twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return node


def read_yaml(file: str | os.PathLike[str]) -> Any:
    try:
        text, _ = webencodings.decode(Path(file).expanduser().read_bytes(), "utf-8", "strict")
        return yaml.load(_QUOTED_OR_NO_BREAK.sub(lambda found: found[1] or " ", text), _Loader)
    except OSError as error:
        raise TrustError(
            f"Cannot read the spec '{file}': {error.strerror}.", code="file_error"
        ) from error
    except UnicodeDecodeError as error:
        raise TrustError(
            f"The spec '{file}' is not in UTF-8 or UTF-16. Save it as UTF-8.", code="malformed_file"
        ) from error
    except (yaml.YAMLError, ValueError) as error:  # such as the date 2024-02-30
        cause = str(error).replace('in "<unicode string>", ', "at ")
        raise TrustError(
            f"The spec '{file}' is not plain, valid YAML: {cause}", code="malformed_file"
        ) from error
    except RecursionError as error:
        raise TrustError(
            f"The spec '{file}' is nested too deeply.", code="malformed_file"
        ) from error
