from cgda.cli import main

main()
