import json
import types

import pytest

from jaxmc.cli import main


@pytest.fixture
def jaxmc(capsys):
    """Run the command in this process: `.status`, `.out`, `.err`, and `.json` after --json."""

    def run(*words):
        status = main([str(word) for word in words])
        out, err = capsys.readouterr()
        parsed = json.loads(out) if "--json" in words and not status else None
        return types.SimpleNamespace(status=status, out=out, err=err, json=parsed)

    return run
