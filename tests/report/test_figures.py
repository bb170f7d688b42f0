"""What all figures share."""

import io
import subprocess
import sys

import pandas as pd
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib.font_manager import fontManager
from matplotlib.image import imread

from recalsim.report import figures
from recalsim.report.style import Plot, styled


def test_matplotlib_is_imported_only_when_a_figure_is_drawn():
    program = (
        "import sys, recalsim;"
        "result = recalsim.run('gbsg-validation', workers=1);"
        "print('matplotlib' in sys.modules);"
        "result.figures['roc'];"
        "print('matplotlib' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.split() == ["False", "True"], done.stderr


def test_a_model_keeps_its_colour_and_its_name_in_a_panel_that_lacks_another():
    rows = pd.DataFrame({"sex": ["f", "f", "m"], "model": ["old", "_new", "_new"]})
    rows = rows.assign(predicted=0.1, observed=0.12, lower=0.1, upper=0.15)
    plot = figures.calibration.against_predicted(rows, "sex")
    (_, old, new), (_, alone) = (panel.lines for panel in plot.axes)
    assert alone.get_color() == new.get_color() != old.get_color()
    assert [text.get_text() for text in plot.legends[0].texts] == ["old", "_new"]


def test_a_script_that_the_usual_font_lacks_is_taken_from_an_installed_one(tmp_path, monkeypatch):
    builder, pen = FontBuilder(1000, isTTF=True), TTGlyphPen(None)
    pen.moveTo((0, 0))
    for corner in ((0, 900), (900, 900), (900, 0)):
        pen.lineTo(corner)
    pen.closePath()
    builder.setupGlyphOrder([".notdef", "block"])
    builder.setupCharacterMap({ord("中"): "block"})
    builder.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "block": pen.glyph()})
    builder.setupHorizontalMetrics(dict.fromkeys([".notdef", "block"], (1000, 0)))
    builder.setupHorizontalHeader(ascent=900, descent=0)
    builder.setupNameTable({"familyName": "Microsoft YaHei", "styleName": "Regular"})
    builder.setupOS2()
    builder.setupPost()
    builder.save(path := tmp_path / "synthetic.ttf")
    own = [font for font in fontManager.ttflist if font.name == "DejaVu Sans"]
    monkeypatch.setattr(fontManager, "ttflist", own)

    def ink():
        with styled():
            (plot := Plot(figsize=(1, 1))).text(0.1, 0.1, "中", size=60)
        return (imread(io.BytesIO(plot.image("png", dpi=72)))[..., 0] < 0.5).sum()

    assert ink() < 2000
    fontManager.addfont(path)
    assert ink() == pytest.approx(54**2, rel=0.05)  # the font's solid square
