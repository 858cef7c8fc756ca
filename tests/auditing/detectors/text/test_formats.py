import pandas as pd


def test_foreign_date_format_is_an_error_and_partial_date_is_not(find_errors, rng):
    dates = pd.Timestamp("1990-01-01") + pd.to_timedelta(rng.integers(0, 9000, 400), "D")
    texts = [f"{date.day} {date:%B %Y} (USA)" for date in dates]
    texts[3] = "Sep 17, 1999 Wide"
    texts[4] = "September 1999 (USA)"
    texts[5] = "2 May 1989 (West Germany)"
    errors = find_errors(pd.DataFrame({"released": texts}))
    assert errors[["row", "detector", "sure"]].to_numpy().tolist() == [[3, "format", False]]


def test_identifier_of_the_wrong_pattern_or_width_is_an_error(find_errors, rng):
    permits = [f"NY{number:07d}" for number in rng.choice(300_000, 300, replace=False)]
    permits[1] = "NY026798"
    permits[2] = "NY02576-05"
    assert find_errors(pd.DataFrame({"permit": permits}))["row"].tolist() == [1, 2]


def test_counters_addresses_and_frequent_labels_are_kept(find_errors, rng, make_names):
    addresses = [f"{rng.integers(1, 900)} {name} Street" for name in make_names(1000)]
    addresses[7] = "PO Box 12"
    table = pd.DataFrame(
        {
            "customer": [f"C{number}" for number in range(1, 1001)],
            "address": addresses,
            "band": rng.choice([f"from {age} up" for age in range(30)] + ["unknown age"], 1000),
        }
    )
    assert find_errors(table).empty


def test_stray_lowercase_letters_are_errors_and_a_convention_is_not(find_errors, make_names):
    names = [name.upper() for name in make_names(200)]
    for row, letter in enumerate("qwxyhj"):
        names[row] = names[row][:3] + letter + names[row][3:]
    names[10:13] = ["McDONALD", "McLEAN", "McGRAW"]
    assert find_errors(pd.DataFrame({"name": names}))["row"].tolist() == list(range(6))
