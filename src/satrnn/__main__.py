from satrnn.cli import main

main()
