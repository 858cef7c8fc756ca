"""Python warnings of the library reach the terminal once."""

import warnings

from steadynet.cli.table_file import TableFile
from steadynet.cli.terminal import print_library_warnings, print_lines
from steadynet.exceptions import DataLossWarning


def test_each_library_warning_is_printed_once(capsys, tmp_path):
    (tmp_path / "t.csv").write_text("Title\n\na,b\n1,2\n")
    with print_library_warnings():
        assert TableFile(tmp_path / "t.csv").read_all().notes
        for message in ("Lost \x1b[1m (option `skip_rows`).", "Also in the result.") * 2:
            warnings.warn(message, DataLossWarning, stacklevel=1)
        warnings.warn("From another library.", stacklevel=1)
        print_lines(" Also in the result.")
    assert capsys.readouterr().err == "Warning: Lost  [1m (option --skip-rows).\n"
