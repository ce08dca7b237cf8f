from ariadne_kit.cli import main

main()
