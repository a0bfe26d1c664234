import numpy as np
import pandas as pd
import pytest

from ufea_gpu.text import SentenceSelector, TermSynthesizer
from ufea_gpu.text.documents import split_sentences

SENTENCES = [
    "Dr. Smith paid $3.50 for it.",
    "The U.S. economy grew by 2.5% last year!",
    "Did Mr. J. K. Lee agree?",
    "See www.example.org, e.g. the top page.",
    "Цены растут.",
    "今天下雨。",
    "यह घर है।",
]


@pytest.mark.parametrize(
    ("document", "kept"),
    [
        ("", []),
        (" \n\t", []),
        ("No full stop", ["No full stop"]),
        ("One. Two.", ["One.", "Two."]),
        ("Headline\n\nOne. Two.\n", ["Headline", "Two."]),
        ("\nHeadline\nOne. Two.", ["Headline", "Two."]),
        ("Headline\r\n\r\nOne.\r\nTwo.\r\n", ["Headline", "Two."]),
        ("headline\n \none. two.", ["headline", "two."]),
        (
            "A line that is\nwrapped. Two. We met\nLee.",
            ["A line that is\nwrapped.", "We met\nLee."],
        ),
        ("***\n\nOne. Two. Three.\n\n---", ["One.", "Three."]),
    ],
)
def test_layouts(document, kept):
    assert SentenceSelector(1, 1).transform([document]) == ["\n\n".join(kept)]


@pytest.mark.parametrize(
    ("options", "places"),
    [
        ({}, [0, 1, 2, 6]),
        ({"language": "en"}, [0, 1, 2, 6]),
        ({"first": 1}, [0, 6]),
        ({"first": 0}, [6]),
        ({"last": 2}, [0, 5, 6]),
        ({"last": 0}, [0]),
    ],
)
def test_the_default_keeps_the_lead_and_an_end_that_is_not_given_keeps_one(options, places):
    kept = "\n\n".join(SENTENCES[place] for place in places)
    assert SentenceSelector(**options).fit_transform([" ".join(SENTENCES)]) == [kept]


def test_documents_built_from_known_sentences():
    generator = np.random.default_rng(0)
    for _ in range(300):
        sentences = generator.choice(SENTENCES, generator.integers(7)).tolist()
        document = "".join(s + generator.choice([" ", "  ", "\n", "\n\n"]) for s in sentences)
        first, last = generator.permutation([generator.integers(3), generator.integers(1, 4)])
        kept = [s for i, s in enumerate(sentences) if i < first or i >= len(sentences) - last]
        assert SentenceSelector(first, last).fit_transform([document]) == ["\n\n".join(kept)]


def test_splitting_loses_no_character():
    generator = np.random.default_rng(0)
    pieces = ["Dr.", "a", "Bc", " ", "\n", "\r\n", ".", "?", '"', "'", "(", "é", "。", "1.", "…"]
    for _ in range(2000):
        document = "".join(generator.choice(pieces, generator.integers(15)))
        assert "".join(split_sentences(document, "en")) == document


def test_language_decides_the_abbreviations():
    document = ["Hunde bzw. Katzen schlafen. Wir nicht."]
    assert SentenceSelector(1, 0, language="de").transform(document) == [
        "Hunde bzw. Katzen schlafen."
    ]
    assert SentenceSelector(1, 0).transform(document) == ["Hunde bzw."]


@pytest.mark.parametrize("step", [SentenceSelector(), TermSynthesizer(1)])
@pytest.mark.parametrize("container", [tuple, iter, np.array, pd.Series])
def test_any_sequence_of_strings_serves(step, container):
    assert step.fit_transform(container(SENTENCES)) == step.fit_transform(SENTENCES)


@pytest.mark.parametrize("step", [SentenceSelector(), TermSynthesizer()])
@pytest.mark.parametrize(
    ("X", "message"),
    [
        ("One document.", "single document in a list"),
        (pd.DataFrame({"text": SENTENCES}), "one column"),
        (None, "list of strings"),
        ({"a.txt": "One."}, "not a dict"),
        (["One.", np.nan], "Document 1 .* nan"),
        ([b"One."], "Document 0 .* decode"),
    ],
)
def test_bad_documents(step, X, message):
    with pytest.raises(ValueError, match=message):
        step.fit_transform(X)


@pytest.mark.parametrize(
    "options", [{"first": -1}, {"last": 1.5}, {"first": 0, "last": 0}, {"language": "German"}]
)
def test_bad_parameters(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        SentenceSelector(**options).fit(SENTENCES)


@pytest.mark.parametrize("space", "\xa0\u2003\u202f\u3000\u2028\x85")
def test_wide_spaces_are_spaces(space):
    document = f"Take vitamin C{space}.{space}It helps.{space}"
    assert SentenceSelector().fit_transform([document]) == [f"Take vitamin C{space}.\n\nIt helps."]
