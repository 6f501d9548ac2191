from edge_heron.cli.main import main

main()
