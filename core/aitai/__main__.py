from aitai.cli.main import main

main()
