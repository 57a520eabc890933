from hfsweep.orchestrator.cli import main

main()
