from burnish_services.cli import main

raise SystemExit(main())
