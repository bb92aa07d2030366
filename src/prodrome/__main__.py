from prodrome.cli.main import main

main()
