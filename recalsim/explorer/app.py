"""The page, as a marimo app. A cell runs again when an element that it reads has changed."""

# mypy: disable-error-code="no-untyped-def"
import marimo

app = marimo.App(width="medium", app_title="recalsim explorer", css_file="style.css")


@app.cell
def _():
    import marimo as mo

    from recalsim.explorer import VIEWS
    from recalsim.explorer.view import PRECISE_REPLICATES

    choice = mo.ui.radio(list(VIEWS), value=next(iter(VIEWS)), inline=True)
    seed = mo.ui.number(1, 9999, step=1, value=1, label="Seed")
    precise = mo.ui.switch(label=f"{PRECISE_REPLICATES:,} replicates (slower)")
    # Made once for every view, so that they keep their places while another is shown.
    sliders = mo.ui.dictionary(
        {
            title: mo.ui.dictionary(
                {
                    s.name: mo.ui.slider(
                        steps=s.stops,
                        value=s.start,
                        label=s.label,
                        show_value=True,
                        full_width=True,
                    )
                    for s in each.sliders
                }
            )
            for title, each in VIEWS.items()
        }
    )
    mo.output.replace(mo.hstack([mo.md("## recalsim explorer"), choice], align="center", wrap=True))
    return VIEWS, choice, mo, precise, seed, sliders


@app.cell
def _(VIEWS, choice, mo, sliders):
    view = VIEWS[choice.value]
    _cells = [slider.style(min_width="10rem") for slider in sliders[view.title].values()]
    _row = mo.hstack(_cells, widths="equal", wrap=True, gap=1.5)
    mo.output.replace(mo.vstack([mo.md(view.introduction), _row]))
    return (view,)


@app.cell
def _(mo, precise, seed, sliders, view):
    _seed = int(seed.value or 1)
    scenario = view.scenario(sliders.value[view.title], seed=_seed, precise=precise.value)
    mo.output.replace(mo.Html(view.answer(scenario).html()))
    return (scenario,)


@app.cell
def _(mo, precise, scenario, seed, view):
    _save = mo.download(
        lambda: view.saved(scenario).encode(), view.file, label="Save as a scenario"
    )
    mo.output.replace(mo.hstack([_save, seed, precise], justify="start", gap=2, wrap=True))
    return
