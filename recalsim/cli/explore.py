"""`recalsim explore`."""

import webbrowser
from contextlib import suppress
from importlib.util import find_spec

import click

from recalsim.errors import InputError


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Default: any free one.")
@click.option("--no-browser", is_flag=True, help="Print the address, and do not open it.")
def explore(port: int, no_browser: bool) -> None:
    """Explore calibration and marker gains with sliders, in a browser."""
    if find_spec("marimo") is None:
        raise InputError(
            "the explorer needs marimo, which is not installed.",
            'Install the extra: pip install ".[explore]" in the checkout.',
        )
    from recalsim.explorer.server import Server

    with suppress(KeyboardInterrupt):
        server = Server(port)
        click.echo(f"The explorer is at {server.address}\nPress Ctrl+C to stop it.")
        if not no_browser:
            webbrowser.open(server.address)
        server.serve()
