from glidepool.cli.main import main

raise SystemExit(main())
