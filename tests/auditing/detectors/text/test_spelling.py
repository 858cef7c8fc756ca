import numpy as np
import pandas as pd
import pytest


def make_column(counts):
    return pd.DataFrame({"name": np.repeat(list(counts), list(counts.values()))})


@pytest.mark.parametrize(
    ("common", "rare"),
    [
        ("Riverside", "Riversde"),
        ("Riverside", "Riverrside"),
        ("Riverside", "Rivreside"),
        ("Riverside", "Riverzide"),
        ("Riverside", "Riversid"),
        ("Old Town", "Oldtown"),
        ("Old Town", "old-town."),
        ("São Paulo", "Sao Paulo"),
        ("yes", "yse"),
        ("Massachusetts", "Masachusets"),
        ("heart attack", "haert atack"),
        ("acute care hospitals", "acutexcarexhospitals"),
    ],
)
def test_rare_variant_of_a_frequent_category_is_corrected(find_errors, common, rare):
    errors = find_errors(make_column({"other": 90, common: 60, rare: 1}))
    assert errors[["value", "expected", "sure"]].to_numpy().tolist() == [[rare, common, True]]


@pytest.mark.parametrize(
    ("common", "rare"),
    [
        ("Zone A", "Zone B"),
        ("Model 100", "Model 101"),
        ("Grade", "Grade 2"),
        ("Type II", "Type III"),
        ("<50K", ">50K"),
        ("Plan B", "Plan B+"),
        ("female", "male"),
        ("Mrs", "Mr"),
        ("USA", "SAU"),
        ("FuseF", "FuseP"),
        ("LX", "LXI"),
        ("NY", "NJ"),
        ("Iran", "Iraq"),
        ("Gambia", "Zambia"),
        ("Cook County", "Coos County"),
        ("Australia", "Austria"),
        ("inactive", "active"),
        ("Increase", "Decrease"),
        ("North Dakota", "South Dakota"),
        ("Salix Pharmaceuticals, Ltd", "Alcon Pharmaceuticals Ltd"),
    ],
)
def test_similar_valid_category_is_kept(find_errors, common, rare):
    assert find_errors(make_column({common: 500, rare: 1})).empty


def test_two_frequent_categories_are_kept(find_errors):
    assert find_errors(make_column({"Ireland": 200, "Iceland": 40})).empty


def test_similar_name_among_many_rare_names_is_kept(find_errors, make_names):
    counts = {f"{name} County": 1 for name in make_names(300)}
    counts |= {"Cook County": 40, "Coos County": 1, "Lake County": 400}
    assert find_errors(make_column(counts)).empty


def test_another_column_shows_that_a_similar_name_is_valid(find_errors):
    table = make_column({"Hilton": 100, "Hulton": 1, "Peru": 100, "Nepal": 100})
    assert find_errors(table)["value"].tolist() == ["Hulton"]
    regions = {"Hilton": "west", "Hulton": "south", "Peru": "andes", "Nepal": "asia"}
    table["region"] = table["name"].map(regions)
    table["language"] = table["region"].map({"west": "a", "south": "b", "andes": "c", "asia": "d"})
    assert find_errors(table).empty


def test_many_different_variants_of_a_short_constant_are_corrected(find_errors):
    variants = ["zNY", "NqY", "NYk", "YN", "aNY", "NbY", "Y", "NYw"]
    errors = find_errors(make_column({"NY": 500} | dict.fromkeys(variants, 1)))
    assert errors["value"].tolist() == variants
    assert set(errors["expected"]) == {"NY"} and errors["sure"].all()


def test_misspelled_word_in_free_text_is_corrected(find_errors, make_names):
    names = [f"{name} treatment plant" for name in make_names(200)]
    correct_name = names[5]
    names[5] = correct_name.replace("treatment", "tretament")
    names[6] = names[6].replace("plant", "plants")
    errors = find_errors(pd.DataFrame({"name": names}))
    assert errors[["row", "expected"]].to_numpy().tolist() == [[5, correct_name]]


def test_replaced_consonants_are_errors_in_a_column_with_many_misspellings(find_errors):
    towns = ["Northfield", "Riverside", "Greenwich", "Lancaster", "Plymouth", "Salisbury"]
    variants = [town[:index] + "q" + town[index + 1 :] for town in towns for index in (1, 3, 6)]
    table = make_column(dict.fromkeys(towns, 100) | dict.fromkeys(variants, 1))
    assert sorted(find_errors(table)["value"]) == sorted(variants)
