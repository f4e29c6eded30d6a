import sys

from crosslab.cli.main import main

sys.exit(main())
