import io

import steadynet
from steadynet.utils import progress_line
from steadynet.utils.progress import report_message, track_progress


def test_nested_tasks_share_one_line_that_is_erased(monkeypatch):
    monkeypatch.setattr(progress_line, "MIN_REFRESH_SECONDS", 0)
    file = io.StringIO()
    with steadynet.show_progress(file), track_progress("Folds", 4) as advance_folds:
        report_message("Compiling")
        advance_folds(1)
        with track_progress("Rows") as advance_rows:
            advance_rows(1200)
    with track_progress("Hidden"):
        pass
    lines = [line.strip() for line in file.getvalue().split("\r")]
    assert "Compiling" in lines
    assert "Folds 25% | Rows 1,200" in lines
    assert lines[-2:] == ["", ""]
    assert "Hidden" not in lines
