import re
import unicodedata

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer

from ufea_gpu.text import TermSynthesizer

tokens = CountVectorizer().build_analyzer()


@pytest.mark.parametrize("seed", range(5))
def test_against_the_vectorisers_bigrams_and_a_regular_expression(seed):
    generator, words = np.random.default_rng(seed), ["ant", "bee", "cow", "doe", "eel"]
    sentences = [" ".join(generator.choice(words, generator.integers(1, 7))) for _ in range(40)]
    documents = ["! ".join(sentences[i : i + 4]) for i in range(0, 40, 4)]
    bigrams = CountVectorizer(ngram_range=(2, 2))
    counts = bigrams.fit_transform(sentences).toarray().sum(axis=0)
    least = int(np.median(counts))  # so some pairs are exactly at the threshold
    named = zip(bigrams.get_feature_names_out(), counts, strict=True)
    frequent = {pair: count for pair, count in named if count >= least}

    model = TermSynthesizer(least).fit(documents)
    assert {" ".join(pair): count for pair, count in model.pair_counts_.items()} == frequent
    assert list(model.pair_counts_.values()) == sorted(frequent.values(), reverse=True)
    leftmost = re.compile("|".join(frequent))
    expected = [leftmost.sub(lambda found: found[0].replace(" ", "_"), d) for d in documents]
    assert model.transform(documents) == expected


def test_the_left_pair_wins_even_if_it_is_rarer():
    model = TermSynthesizer(1).fit(["new york", *["york times"] * 3, "ha ha"])
    assert model.transform(["New York Times", "ha ha ha"]) == ["new_york Times", "ha_ha ha"]


@pytest.mark.parametrize("gap", [". ", "? ", ", ", " - ", ' "', "\n\n", "\n \n", "\r\n\r\n", "\n"])
def test_pairs_cross_neither_sentences_nor_punctuation(gap):
    document = f"New{gap}York"
    assert TermSynthesizer(1).fit([document]).pair_counts_ == {}
    assert TermSynthesizer(1).fit(["new york"]).transform([document]) == [document]


def test_pairs_cross_a_wrapped_line_but_not_documents():
    model = TermSynthesizer(1).fit(["Title\n\nNew\nYork", "Times"])
    assert model.pair_counts_ == {("new", "york"): 1}


@pytest.mark.parametrize(
    ("phrase", "term"),
    [
        ("Нижний Новгород", "нижний_новгород"),
        ("νέος κόσμος", "νέος_κόσμος"),
        ("São Paulo", "são_paulo"),
        (unicodedata.normalize("NFD", "São Paulo"), "são_paulo"),
        ("İzmir Körfezi", "izmir_körfezi"),
        ("人工 智能", "人工_智能"),
        ("인공 지능", "인공_지능"),
        ("الأمم المتحدة", "الأمم_المتحدة"),
        ("नई दिल्ली", "नई_दलल"),
        ("vitamin C", "vitamin_c"),
        ("don't know", "don_t_know"),
        ("long-term 3.5", "long_term_3_5"),
    ],
)
def test_a_term_is_one_token_in_any_script_and_case(phrase, term):
    merged = TermSynthesizer(2).fit_transform([phrase, f"({phrase.upper()})"])
    assert [tokens(document) for document in merged] == [[term], [term]]


@pytest.mark.parametrize("stop_words", ["auto", "english", ["THE"]])
def test_stop_words_stay_unmerged(stop_words):
    merged = TermSynthesizer(1, stop_words=stop_words).fit_transform(["The central bank", ""])
    assert merged == ["The central_bank", ""]


@pytest.mark.parametrize(
    ("options", "merged"),
    [
        ({}, "also sprach_zarathustra"),
        ({"stop_words": None}, "also_sprach zarathustra"),
        ({"language": "de"}, "also_sprach zarathustra"),
    ],
)
def test_english_stop_words_are_the_default_for_english_alone(options, merged):
    assert TermSynthesizer(1, **options).fit_transform(["also sprach zarathustra"]) == [merged]


@pytest.mark.parametrize(
    "options", [{"min_count": 0}, {"stop_words": "the"}, {"stop_words": 1}, {"language": None}]
)
def test_bad_parameters(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        TermSynthesizer(**options).fit(["new york"])


def test_it_must_be_fitted():
    with pytest.raises(NotFittedError):
        TermSynthesizer().transform(["new york"])
