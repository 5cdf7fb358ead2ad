from nadscan.cli.app import main

main()
