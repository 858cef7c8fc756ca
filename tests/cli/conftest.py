import json
from typing import NamedTuple

import pytest

from steadynet.cli import run_cli
from steadynet.tables.generated import houses


class CommandResult(NamedTuple):
    exit_status: int
    stdout: str
    stderr: str

    def parse_json(self):
        assert self.exit_status == 0, self.stderr
        return json.loads(self.stdout, parse_constant=pytest.fail)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run the CLI in-process in an empty directory. Only str arguments are split at spaces."""
    monkeypatch.chdir(tmp_path)

    def run_command(*parts):
        arguments = []
        for part in parts:
            arguments += part.split() if isinstance(part, str) else [str(part)]
        return CommandResult(run_cli(arguments), *capsys.readouterr())

    return run_command


@pytest.fixture(scope="session")
def sales_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("sales") / "sales.csv"
    houses(500).to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def model_path(sales_path):
    path = sales_path.with_name("price.steady")
    options = ["--target=price", "--effort=fast", "--test-share=0.2", f"--model={path}"]
    assert run_cli(["fit", str(sales_path), *options]) == 0
    return path
