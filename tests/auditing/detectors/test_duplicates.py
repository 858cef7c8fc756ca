import numpy as np
import pandas as pd


def test_duplicate_rows_match_pandas_and_are_kept(audit_rules, rng):
    table = pd.DataFrame({"x": rng.normal(size=300), "y": rng.choice(["a", "b", None], 300)})
    table = table.iloc[rng.integers(0, 300, 400)].reset_index(drop=True)
    result = audit_rules(table)
    duplicates = result.findings.query("kind == 'duplicate'")
    assert duplicates["row"].tolist() == np.flatnonzero(table.duplicated()).tolist()
    assert any(str(len(duplicates)) in sentence for sentence in result.conclusions)
    pd.testing.assert_frame_equal(result.repaired(), table)


def test_rows_that_repeat_at_random_are_not_reported(audit_rules, rng):
    assert audit_rules(pd.DataFrame(rng.integers(0, 3, (500, 4)))).findings.empty
