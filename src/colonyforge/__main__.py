from colonyforge.cli import main

main()
