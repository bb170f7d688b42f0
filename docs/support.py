"""Prints support.md from the declarations that studies refuse by. `make schema` runs it."""

from recalsim import studies
from recalsim.evaluation.support import refusal
from recalsim.methods.selection import FORMS
from recalsim.methods.updating import UPDATES
from recalsim.metrics import MEASURES

OFFERS = {
    name.capitalize(): studies.named(name).offer
    for name in ("recalibration", "validation", "development", "marker")
}
KINDS = ("binary", "censored", "competing")


def table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def mark(works):
    return "yes" if works else "no"


def measure_row(name, measure):
    in_studies = [
        "no" if refusal(measure, (), offer.has) else "default" if offer.default(name) else "yes"
        for offer in OFFERS.values()
    ]
    kinds = [*([kind] for kind in KINDS), ["weighted"]]
    outcomes = [mark(not refusal(measure, kind, measure.needs)) for kind in kinds]
    needs = {"pair": "two models", "truth": "true risks", "nested": "a marker"}
    return [f"`{name}`", *in_studies, *outcomes, ", ".join(map(needs.get, sorted(measure.needs)))]


def page():
    measures = table(
        ["Measure", *OFFERS, "Binary", "Censored", "Competing", "Weighted", "Needs"],
        [measure_row(*item) for item in MEASURES.items()],
    )
    refused = {f"`form: {form}`": kinds for form, kinds in FORMS.items()}
    fits = table(
        ["Fit", *map(str.capitalize, KINDS)],
        [
            [name, *(mark(kind not in kinds) for kind in KINDS)]
            for name, kinds in (refused | {"A marker's nested models": {}}).items()
        ],
    )
    updates = table(
        ["`remedy`", "What it gives", "Needs coefficients", "Needs the same causes"],
        [
            [f"`{name}`", how.words, mark(how.needs_parts), mark(how.same_causes)]
            for name, how in UPDATES.items()
        ],
    )
    return f"""\
# What works where

<!-- Written by support.py. -->

What a table marks "no" is refused with its reason. The four studies below all take `subgroups`,
`sites`, `threshold` and [your own measures](own-methods.md), and give paired differences
where they have several models.

## Measures

"Default" means that the study gives it unasked, where the outcome suits it. A recalibration gives
net benefit unasked only with a `threshold`, and a development gives the IDI only in a comparison of
methods. People are weighted by a survey's `weights`, or by a marker study's design.

{measures}

## Fits

{fits}

## Updating methods

Each works on all three kinds of outcome: as a variant of a recalibration, as an `update` in a
validation and, except `rates`, on a `score` in a comparison of methods.
One that needs coefficients cannot update a column of risks or a function. One that needs the same
causes wants a competing event in both the model and the cohort, or in neither. `extend` needs one
linear predictor in each stratum; a source may have one for a competing event only if the cohort
has such events too.

{updates}
"""


if __name__ == "__main__":
    print(page(), end="")
