from trustsql.interfaces.cli import main

main()
