from wassermap.cli import main

main()
