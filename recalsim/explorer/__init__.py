"""Sliders over the engine, in a browser. Only `app` and `server` need marimo."""

from recalsim.explorer import calibration, marker

VIEWS = {view.title: view for view in (calibration.VIEW, marker.VIEW)}
