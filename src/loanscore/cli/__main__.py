from loanscore.cli.app import main

main()
