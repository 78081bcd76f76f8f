from user_memory.cli import main

main()
