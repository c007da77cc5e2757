from trustsql.fronts.cli import main

main()
