from recalsim.cli import main

main(prog_name="recalsim")
