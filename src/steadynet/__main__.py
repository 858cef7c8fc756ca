"""The entry point of `python -m steadynet`."""

from steadynet.cli import main

if __name__ == "__main__":
    main()
