import sys

from npubridge.cli import main

sys.exit(main())
