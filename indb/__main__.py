from indb.cli.main import main

main()
